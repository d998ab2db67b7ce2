// Seeded models for the GPU's kernels on floats and plain integers, for norms and for attention.

#pragma once

#include "tests/kernels/cases.h"

namespace octavo::testing {

// A node or a few, all of which the GPU supports. Consecutive seeds go through all kinds of them.
// No result is a NaN that arithmetic made, whose bits would depend on the machine.
inline constexpr uint32_t kFloatCaseKinds = 19;
KernelCase MakeFloatCase(uint32_t seed);

// Attention of int16 codes or floats in integers, as in an encoder whose samples are padded.
KernelCase MakeEncoderAttentionCase(DataType type, int32_t batch, int32_t tokens, int32_t heads,
                                    int32_t depth);

}  // namespace octavo::testing
