#include "runtime/ops/fake_quant.h"

#include <array>

namespace octavo::ops {
namespace {

constexpr AttributeSpec kAttributes[] = {kRange, kBits, kNarrow, kAxis};

int ChannelAxis(const NodeView& node) { return node.get(kAxis, node.input(0).shape.rank() - 1); }

Status CheckRangeInputs(const NodeView& node) {
  const TensorView low = node.input(kRangeMin);
  const TensorView high = node.input(kRangeMax);
  if (!low.present() || !high.present() || node.has(kRange)) {
    return InvalidModel("its range must be either an attribute or two inputs");
  }
  OCTAVO_TRY(CheckType("minimum", low, DataType::kFloat32));
  OCTAVO_TRY(CheckType("maximum", high, DataType::kFloat32));
  const Shape input = node.input(0).shape;
  if (low.elements() == 1 && high.elements() == 1) return {};
  OCTAVO_TRY(CheckAxis(ChannelAxis(node), input));
  const int32_t channels = input[ChannelAxis(node)];
  if (low.elements() == channels && high.elements() == channels) return {};
  return InvalidModel("its range has shapes {} and {}, expected 1 or {} values each", low.shape,
                      high.shape, channels);
}

Status Check(const NodeView& node) {
  OCTAVO_TRY(CheckType("input", node.input(0), DataType::kFloat32));
  OCTAVO_TRY(CheckType("output", node.output(0), DataType::kFloat32));
  OCTAVO_TRY(CheckAttributeRange(node, kBits, 2, 16));
  if (node.input_count() > 1) return CheckRangeInputs(node);
  const auto range = node.get(kRange);
  if (range.empty() || NudgedRange::Accepts(range[0], range[1])) return {};
  return InvalidModel("its range must be finite, with min <= 0 <= max and min < max");
}

}  // namespace

constexpr Family kFakeQuantFamily{
    .max_inputs = 3, .attributes = kAttributes, .infer = InferSameShape, .check = Check};

int32_t ReadFakeQuantSteps(const NodeView& node) {
  return (1 << node.get(kBits)) - (node.get(kNarrow) ? 2 : 1);
}

AxisSplit ReadFakeQuantChannels(const NodeView& node) {
  const TensorView input = node.input(0);
  if (node.input(kRangeMin).elements() == 1) return {{1, input.elements()}, 0};
  return {input.shape, ChannelAxis(node)};
}

}  // namespace octavo::ops
