#include "kernels/cpu/reference/reference.h"

#include "runtime/ops/binary.h"
#include "runtime/ops/conversion.h"
#include "runtime/ops/pool.h"
#include "runtime/ops/reshape.h"
#include "runtime/ops/softmax.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo::reference {
namespace {

constexpr Kernel kKernels[] = {
    {&ops::kBinaryFamily, PrepareBinary},
    {&ops::kDequantizeFamily, PrepareDequantize},
    {&ops::kPoolFamily, PreparePool},
    {&ops::kQuantizeFamily, PrepareQuantize},
    {&ops::kRequantizeFamily, PrepareRequantize},
    {&ops::kReshapeFamily, PrepareReshape},
    {&ops::kSoftmaxFamily, PrepareSoftmax},
    {&ops::kWeightedSumFamily, PrepareWeightedSum},
};

}  // namespace

constexpr Backend kBackend{"reference", kKernels};

}  // namespace octavo::reference
