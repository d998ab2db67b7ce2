// Seeded models for the GPU's kernels that the common cases do not reach, and whole networks.

#pragma once

#include "tests/kernels/cases.h"

namespace octavo::testing {

// One node that the GPU supports. Consecutive seeds go through all kinds of them.
inline constexpr uint32_t kExtraCaseKinds = 28;
inline constexpr uint32_t kLstmKind = 14;  // The next is a GRU.
KernelCase MakeExtraCase(uint32_t seed);

Bytes SeededBytes(size_t count, uint32_t seed);

}  // namespace octavo::testing
