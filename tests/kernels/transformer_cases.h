// The cases of cases.h for what transformers are made of. All must give the reference's very bytes.

#pragma once

#include "tests/kernels/cases.h"

namespace octavo::testing {

KernelCase MakeAttentionCase(uint32_t seed);
// A run of nodes around layers whose inputs have a scale for each row.
KernelCase MakeRowGroupCase(uint32_t seed);
// A layer of a decoder, or one with two-level scales, and its group.
KernelCase MakeInPlaceCase(uint32_t seed);
// Large int16 dense layers, int16 functions, and integer layer norms.
KernelCase MakeWideCase(uint32_t seed);

}  // namespace octavo::testing
