// Binary arithmetic, comparisons and reductions.

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/lowering/families.h"
#include "runtime/ops/binary.h"
#include "runtime/ops/reduce.h"

namespace octavo::lowering {
namespace {

using ops::BinaryKind;

struct Scaling {
  int32_t headroom;
  std::array<double, 3> factors;
};

Scaling SumScaling(const NodeView& node, float left, float right, float output) {
  const bool wide = node.input(0).type == DataType::kInt16;
  const double common = 2 * double{std::max(left, right)};
  if (ops::BinaryKindOf(node) == BinaryKind::kSquaredDifference) {
    const int32_t headroom = wide ? 4 : 7;  // More would push the last multiplier out of range.
    return {headroom,
            {left / common, right / common,
             common * common / std::ldexp(double{output}, 2 * headroom)}};
  }
  if (wide && node.get(ops::kPowerOfTwo) && IsPowerOfTwo(left) && IsPowerOfTwo(right) &&
      IsPowerOfTwo(output)) {
    // One bit of headroom makes the product with a fraction of one half exact.
    const auto half_ratio = [&](float scale) {
      return std::exp2(std::round(std::log2(scale / output)) - 1);
    };
    return {1, {half_ratio(left), half_ratio(right), 1}};
  }
  const int32_t headroom = wide ? 15 : 20;
  return {headroom, {left / common, right / common, common / std::ldexp(double{output}, headroom)}};
}

Scaling BinaryScaling(const NodeView& node) {
  const float left = ScaleOf(node.input(0));
  const float right = ScaleOf(node.input(ops::kRight));
  const float output = ScaleOf(node.output(0));
  switch (ops::BinaryKindOf(node)) {
    case BinaryKind::kAdd:
    case BinaryKind::kSub:
    case BinaryKind::kSquaredDifference: return SumScaling(node, left, right, output);
    case BinaryKind::kDiv: return {0, {0, 0, left / (right * output)}};
    default: return {0, {left / output, 0, left * right / output}};
  }
}

}  // namespace

Attributes LowerBinary(const NodeView& node) {
  const Scaling scaling = BinaryScaling(node);
  return {{ops::kMultipliers, ToResultMultipliers(node, scaling.factors)},
          {ops::kHeadroom, scaling.headroom},
          {ops::kCodeRange, ToCodeRange(node)}};
}

Attributes LowerCompare(const NodeView& node) {
  const double left = ScaleOf(node.input(0));
  const double right = ScaleOf(node.input(ops::kRight));
  // TensorFlow Lite compares eight bits in 256ths of a real unit, and refuses larger scales.
  const bool in_units = node.input(0).type != DataType::kInt16 && std::max(left, right) < 1;
  const double unit = in_units ? 1 : std::max(left, right);
  return {{ops::kMultipliers, ToMultipliers(std::array{left / unit, right / unit})},
          {ops::kHeadroom, in_units ? 8 : 13}};
}

Attributes LowerReduce(const NodeView& node) {
  if (&node.op() == &ops::kProduct) {  // Each factor brings one root of the output's scale.
    const double root =
        std::pow(double{ScaleOf(node.output(0))}, 1.0 / ops::ReadReduction(node).reduced.size());
    const Multiplier step = ToMultiplier(ScaleOf(node.input(0)) / root);
    return {{ops::kMultipliers, Ints{step.fraction, step.shift}}};
  }
  if (node.op().rule.output != OutputRange::kMeasured) return {};
  Multiplier multiplier = ToMultiplier(double{ScaleOf(node.input(0))} / ScaleOf(node.output(0)));
  if (&node.op() == &ops::kSum && node.input(0).type == DataType::kInt8) {
    // TensorFlow Lite rounds this one just once, in float. Headroom makes the first rounding
    // vanish.
    const int32_t headroom = std::min(15, multiplier.shift - Multiplier::kMinShift);
    return {{ops::kMultipliers, Ints{multiplier.fraction, multiplier.shift - headroom}},
            {ops::kHeadroom, headroom}};
  }
  if (&node.op() == &ops::kMean) multiplier = MeanMultiplier(node);
  return {{ops::kMultipliers, Ints{multiplier.fraction, multiplier.shift}}};
}

}  // namespace octavo::lowering
