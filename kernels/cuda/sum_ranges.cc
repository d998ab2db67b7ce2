#include "kernels/cuda/sum_ranges.h"

#include <cmath>

namespace octavo::cuda {
namespace {

// Calls holds(channel, a bound on the size of its sum with the bias), and gives whether all are
// true. The weights must be of one byte.
template <typename Predicate>
bool ForAllChannels(const NodeView& node, const Vectors& weights, const Predicate& holds) {
  const TensorView input = node.input(0);
  // With row scales, the bias is a float that is added later.
  const TensorView bias =
      input.quantization.per_row() ? TensorView() : node.input(node.op().rule.bias);
  if (bias.present() && !bias.is_constant()) return false;
  const double products = std::ldexp(weights.pieces, ElementBits(input.type) + 7) * weights.length;
  for (int32_t i = 0; i < weights.per_matrix; ++i) {
    double offset = 0;
    if (bias.present()) {
      offset = bias.type == DataType::kInt64 ? static_cast<double>(bias.values<int64_t>()[i])
                                             : bias.values<int32_t>()[i];
    }
    if (!holds(i, products + std::abs(offset))) return false;
  }
  return true;
}

}  // namespace

bool FoldsForBytes(const NodeView& node, const Vectors& weights) {
  const ops::Multipliers multipliers(node);
  return ForAllChannels(node, weights, [&](int32_t channel, double largest) {
    const auto [fraction, shift] = multipliers[channel];
    return largest <= INT32_MAX && (fraction == 0 || (fraction > 0 && shift < 0));
  });
}

// RescaleWide clamps its sum at 2^47 and shifts by 15 - shift. The shift must be to the right, and
// the result under 2^30, so that its low word is all of it.
bool FoldsForInt16(const NodeView& node, const Vectors& weights) {
  const ops::Multipliers multipliers(node);
  return node.get(ops::kWideRounding) &&
         ForAllChannels(node, weights, [&](int32_t channel, double largest) {
           const Multiplier multiplier = multipliers[channel];
           return largest < 0x1p47 && multiplier.shift < 15 &&
                  largest * std::abs(ShortenFraction(multiplier.fraction)) <
                      std::ldexp(1, 30 + 15 - multiplier.shift);
         });
}

bool HasNarrowTotals(const NodeView& node, const Vectors& weights) {
  return ForAllChannels(node, weights,
                        [](int32_t, double largest) { return largest <= INT32_MAX; });
}

}  // namespace octavo::cuda
