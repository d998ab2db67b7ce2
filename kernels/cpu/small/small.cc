#include "kernels/cpu/small/small.h"

#include "runtime/ops/weighted_sum.h"

namespace octavo::small {
namespace {

constexpr Kernel kKernels[] = {{&ops::kWeightedSumFamily, PrepareDepthwise},
                               {&ops::kWeightedSumFamily, PrepareConvolution}};

}  // namespace

constexpr Backend kBackend{"small", kKernels};

}  // namespace octavo::small
