// In a file of its own, so that a program with a shorter list links only what it names.

#include "runtime/operator.h"
#include "runtime/ops/binary.h"
#include "runtime/ops/conversion.h"
#include "runtime/ops/pool.h"
#include "runtime/ops/reshape.h"
#include "runtime/ops/softmax.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo {

OperatorList AllOperators() {
  // clang-format off
  static constexpr const Operator* kOperators[] = {
      &ops::kAdd,
      &ops::kAveragePool,
      &ops::kConv,
      &ops::kDepthwiseConv,
      &ops::kDequantize,
      &ops::kFullyConnected,
      &ops::kMaxPool,
      &ops::kQuantize,
      &ops::kRequantize,
      &ops::kReshape,
      &ops::kSoftmax,
  };
  // clang-format on
  return kOperators;
}

}  // namespace octavo
