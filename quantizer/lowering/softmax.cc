#include "runtime/ops/softmax.h"

#include <algorithm>
#include <cmath>

#include "quantizer/error.h"
#include "quantizer/lowering/families.h"

namespace octavo::lowering {
namespace {

// The kernel spreads [0, 1) over all the codes of the output, whatever its scale says.
void CheckOutputCodes(const TensorView& output) {
  const int bits = ElementBits(output.type);
  const int32_t lowest = RangeOf(output.type).min;
  const float scale = ScaleOf(output);
  // TensorFlow Lite allows the same 0.1%.
  if (std::abs(std::ldexp(scale, bits) - 1) > 1e-3F || output.zero_point() != lowest) {
    throw Error("output has scale {} and zero point {}, expected 2^-{} and {}", scale,
                output.zero_point(), bits, lowest);
  }
}

}  // namespace

Attributes LowerSoftmax(const NodeView& node) {
  constexpr int kIntegerBits = 5;
  constexpr int64_t kOne = int64_t{1} << (31 - kIntegerBits);
  CheckOutputCodes(node.output(0));
  const double beta = node.real(ops::kBeta.name, 1);
  if (beta < 0) throw Error("beta is {}, but an integer softmax needs it to be at least 0", beta);
  const Multiplier step = ToMultiplier(beta * ScaleOf(node.input(0)) * kOne);
  // Farther below the peak than this, the exponent would not fit, and the result is zero.
  const int64_t reach = (31 * kOne) >> std::max(step.shift, 0);
  Ints table(ops::kExponentialCount);
  for (int32_t distance = 0; distance < std::ssize(table) && distance <= reach; ++distance) {
    table[distance] = ExpOfNegative(Rescale(-distance, step), kIntegerBits);
  }
  return {{ops::kExponentials, table}};
}

}  // namespace octavo::lowering
