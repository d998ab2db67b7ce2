// What a plan's kernels add to an image, before any is built.

#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/small/linkable.h"

namespace octavo::plan {

int64_t EstimateCodeBytes(std::span<const LinkableKernel> kernels);

}  // namespace octavo::plan
