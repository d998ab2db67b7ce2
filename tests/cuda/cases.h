// Seeded models for the GPU's kernels that the common cases do not reach, and whole networks.

#pragma once

#include "tests/kernels/cases.h"

namespace octavo::testing {

// One node that the GPU supports. Consecutive seeds go through all kinds of them.
inline constexpr uint32_t kExtraCaseKinds = 28;
KernelCase MakeExtraCase(uint32_t seed);

// A convolution of enough pixels for the largest square, with ragged edges on every side.
KernelCase MakeLargeCase();

// The layers of these networks in int8, with seeded weights, from a square image to 1000 logits.
OwnedModel MakeMobileNetV2(int32_t batch, int32_t side);
OwnedModel MakeResNet50(int32_t batch, int32_t side);

Bytes SeededBytes(size_t count, uint32_t seed);

}  // namespace octavo::testing
