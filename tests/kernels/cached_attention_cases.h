// Seeded cases of one `cached_attention` node, whose cache is full of other texts' values.

#pragma once

#include "tests/kernels/cases.h"

namespace octavo::testing {

KernelCase MakeCachedAttentionCase(uint32_t seed);

}  // namespace octavo::testing
