// Multipliers and code ranges, and the families that need nothing more.
//
// Where a ratio is rounded to float32 on the way, TensorFlow Lite rounds it there too: the place
// of each rounding decides a few results in a million.

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "graph/lowering/families.h"
#include "runtime/ops/matmul.h"
#include "runtime/ops/round_once.h"
#include "runtime/ops/weighted_sum.h"
#include "support/error.h"

namespace octavo::lowering {

Ints ToMultipliers(std::span<const double> factors) {
  Ints pairs;
  for (const double factor : factors) {
    const Multiplier multiplier = ToMultiplier(factor);
    pairs.insert(pairs.end(), {multiplier.fraction, multiplier.shift});
  }
  return pairs;
}

Ints ToResultMultipliers(const NodeView& node, std::span<const double> factors) {
  Ints pairs = ToMultipliers(factors);
  for (size_t i = 0; i < pairs.size() && node.get(ops::kRoundOnce); i += 2) {
    const Multiplier once = ops::RoundingOnce({pairs[i], pairs[i + 1]}, node.output(0).type);
    pairs[i] = once.fraction;
    pairs[i + 1] = once.shift;
  }
  return pairs;
}

float ScaleOf(const TensorView& tensor) {
  const size_t count = tensor.quantization.scales.size();
  if (count == 1 && tensor.type != DataType::kInt64) return tensor.quantization.scale();
  throw Error(ErrorKind::kUnsupported,
              "'{}' is {} with {} scales, expected a quantized tensor with one", tensor.name,
              Name(tensor.type), count);
}

void ExpectOutputCodes(const NodeView& node, float scale, int32_t zero_point) {
  const TensorView output = node.output(0);
  if (std::abs(ScaleOf(output) / scale - 1) <= 1e-3F && output.zero_point() == zero_point) return;
  throw Error(ErrorKind::kUnsupported, "output has scale {} and zero point {}, expected {} and {}",
              ScaleOf(output), output.zero_point(), scale, zero_point);
}

Ints ToCodeRange(const NodeView& node) {
  const TensorView output = node.output(0);
  const float scale = ScaleOf(output);
  const OutputCodes codes{output.zero_point(), RangeOf(output.type)};
  const ops::RealRange clamp = ops::ReadClamp(node);
  return {QuantizeValue(clamp.min, scale, codes), QuantizeValue(clamp.max, scale, codes)};
}

Attributes LowerWeightedSum(const NodeView& node) {
  if (node.output(0).type == DataType::kInt32 || ops::HasFloatSums(node)) return {};
  const TensorView input = node.input(0);
  const TensorView filter = node.input(node.op().rule.weights);
  const float input_scale = ScaleOf(input);
  const double output_scale = ScaleOf(node.output(0));
  const bool float_product = !filter.quantization.per_channel() &&
                             (&node.op() == &ops::kFullyConnected || &node.op() == &ops::kMatMul ||
                              input.type == DataType::kUInt8);
  const bool float_ratio = node.get(ops::kFloatRatio);
  std::vector<double> factors;
  for (const float scale : filter.quantization.scales) {
    const double product = float_product ? input_scale * scale : double{input_scale} * scale;
    factors.push_back(float_ratio ? input_scale * scale / ScaleOf(node.output(0))
                                  : product / output_scale);
  }
  const TensorView bias = node.input(node.op().rule.bias);
  if (input.type == DataType::kInt16 && !(bias.present() && bias.type == DataType::kInt32)) {
    return {{ops::kMultipliers, ToMultipliers(factors)},
            {ops::kCodeRange, ToCodeRange(node)},
            {ops::kWideRounding, true}};
  }
  return {{ops::kMultipliers, ToResultMultipliers(node, factors)},
          {ops::kCodeRange, ToCodeRange(node)}};
}

Attributes LowerPool(const NodeView& node) { return {{ops::kCodeRange, ToCodeRange(node)}}; }

Attributes LowerRequantize(const NodeView& node) {
  const std::array factors = {double{ScaleOf(node.input(0))} / ScaleOf(node.output(0))};
  return {{ops::kMultipliers, ToResultMultipliers(node, factors)},
          {ops::kCodeRange, ToCodeRange(node)}};
}

}  // namespace octavo::lowering
