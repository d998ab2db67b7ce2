// Multipliers and code ranges, and the families that need nothing more.
//
// Where a ratio is rounded to float32 on the way, TensorFlow Lite rounds it there too: the place
// of each rounding decides a few results in a million.

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "quantizer/error.h"
#include "quantizer/lowering/families.h"
#include "runtime/ops/binary.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo::lowering {

Multiplier ToMultiplier(double factor) {
  constexpr int64_t kOne = int64_t{1} << 31;
  if (!(std::abs(factor) < kOne - 1)) {
    return {factor < 0 ? -INT32_MAX : INT32_MAX, Multiplier::kMaxShift};
  }
  int shift = 0;
  int64_t fraction = std::llround(std::frexp(factor, &shift) * kOne);
  if (fraction == kOne) {
    fraction /= 2;
    ++shift;
  }
  if (shift < Multiplier::kMinShift) return {};
  return {static_cast<int32_t>(fraction), shift};
}

Ints ToMultipliers(std::span<const double> factors) {
  Ints pairs;
  for (const double factor : factors) {
    const Multiplier multiplier = ToMultiplier(factor);
    pairs.insert(pairs.end(), {multiplier.fraction, multiplier.shift});
  }
  return pairs;
}

float ScaleOf(const TensorView& tensor) {
  const size_t count = tensor.quantization.scales.size();
  if (count == 1) return tensor.quantization.scale();
  throw Error("'{}' is {} with {} scales, expected a quantized tensor with one", tensor.name,
              Name(tensor.type), count);
}

Ints ToCodeRange(const NodeView& node) {
  const TensorView output = node.output(0);
  const float scale = ScaleOf(output);
  const OutputCodes codes{output.zero_point(), RangeOf(output.type)};
  const ops::RealRange clamp = ops::ReadClamp(node);
  return {QuantizeValue(clamp.min, scale, codes), QuantizeValue(clamp.max, scale, codes)};
}

Attributes LowerWeightedSum(const NodeView& node) {
  const TensorView input = node.input(0);
  const TensorView filter = node.input(node.op().rule.weights);
  const float input_scale = ScaleOf(input);
  const double output_scale = ScaleOf(node.output(0));
  const bool float_product =
      !filter.quantization.per_channel() &&
      (&node.op() == &ops::kFullyConnected || input.type == DataType::kUInt8);
  std::vector<double> factors;
  for (const float scale : filter.quantization.scales) {
    const double product = float_product ? input_scale * scale : double{input_scale} * scale;
    factors.push_back(product / output_scale);
  }
  Attributes lowered{{ops::kMultipliers, ToMultipliers(factors)},
                     {ops::kCodeRange, ToCodeRange(node)}};
  const TensorView bias = node.input(node.op().rule.bias);
  if (input.type == DataType::kInt16 && !(bias.present() && bias.type == DataType::kInt32)) {
    lowered.Set(ops::kWideRounding, Ints{1});
  }
  return lowered;
}

Attributes LowerBinary(const NodeView& node) {
  const double left = ScaleOf(node.input(0));
  const double right = ScaleOf(node.input(1));
  const double common = 2 * std::max(left, right);
  const int32_t headroom = node.input(0).type == DataType::kInt16 ? 15 : 20;
  const double output = std::ldexp(double{ScaleOf(node.output(0))}, headroom);
  const std::array factors = {left / common, right / common, common / output};
  return {{ops::kMultipliers, ToMultipliers(factors)},
          {ops::kHeadroom, Ints{headroom}},
          {ops::kCodeRange, ToCodeRange(node)}};
}

Attributes LowerPool(const NodeView& node) { return {{ops::kCodeRange, ToCodeRange(node)}}; }

Attributes LowerRequantize(const NodeView& node) {
  const std::array factors = {double{ScaleOf(node.input(0))} / ScaleOf(node.output(0))};
  return {{ops::kMultipliers, ToMultipliers(factors)}, {ops::kCodeRange, ToCodeRange(node)}};
}

}  // namespace octavo::lowering
