#include "runtime/ops/reduce.h"

#include <algorithm>
#include <array>

#include "runtime/ops/round_once.h"

namespace octavo::ops {
namespace {

constexpr AttributeSpec kReduceAttributes[] = {kAxes, kKeepDims, kMultipliers, kHeadroom,
                                               kRoundOnce};
constexpr AttributeSpec kArgAttributes[] = {kAxis};
constexpr AttributeSpec kTopKAttributes[] = {kCount};
constexpr AttributeSpec kCumulativeSumAttributes[] = {kAxis, kExclusive, kFromEnd};

Status InferReduce(const NodeView& node, int /*output*/, Shape& shape) {
  const Shape input = node.input(0).shape;
  const auto axes = node.get(kAxes);
  for (size_t i = 0; i < axes.size(); ++i) {
    OCTAVO_TRY(CheckAxis(axes[i], input));
    if (i > 0 && axes[i] <= axes[i - 1]) return InvalidModel("its axes are not in rising order");
  }
  shape = {};
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!std::binary_search(axes.begin(), axes.end(), axis)) {
      shape.push_back(input[axis]);
    } else if (node.get(kKeepDims)) {
      shape.push_back(1);
    }
  }
  return {};
}

Status CheckReduce(const NodeView& node) {
  const TensorView input = node.input(0);
  const TensorView output = node.output(0);
  const OutputRange range = node.op().rule.output;
  if (!input.is_quantized() || range == OutputRange::kSameAsInputs) {
    return CheckSameCodes(input, output);
  }
  OCTAVO_TRY(CheckType("output", output, input.type));
  OCTAVO_TRY(CheckFloatOrQuantized(input, output));
  OCTAVO_TRY(CheckAttributeRange(node, kHeadroom, 0, 15));
  return CheckMultipliers(node, 1);
}

Status InferArg(const NodeView& node, int /*output*/, Shape& shape) {
  const Shape input = node.input(0).shape;
  const int32_t searched = node.get(kAxis);
  OCTAVO_TRY(CheckAxis(searched, input));
  shape = {};
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (axis != searched) shape.push_back(input[axis]);
  }
  return {};
}

Status CheckArg(const NodeView& node) {
  const TensorView input = node.input(0);
  OCTAVO_TRY(CheckComputable("input", input));
  if (input.is_quantized()) OCTAVO_TRY(CheckQuantized("input", input));
  return CheckIndices("output", node.output(0));
}

Status InferTopK(const NodeView& node, int /*output*/, Shape& shape) {
  shape = node.input(0).shape;
  OCTAVO_TRY(CheckAxis(0, shape));
  OCTAVO_TRY(CheckAttributeRange(node, kCount, 1, shape.last()));
  shape[shape.rank() - 1] = node.get(kCount);
  return {};
}

Status CheckTopK(const NodeView& node) {
  OCTAVO_TRY(CheckAllSameCodes(node));
  return CheckType("second output", node.output(kTopIndices), DataType::kInt32);
}

Status CheckCumulativeSum(const NodeView& node) {
  const TensorView input = node.input(0);
  OCTAVO_TRY(CheckAxis(node.get(kAxis), input.shape));
  if (input.type != DataType::kFloat32) OCTAVO_TRY(CheckIndices("input", input));
  if (input.is_quantized()) return InvalidModel("its input is quantized");
  return CheckSameCodes(input, node.output(0));
}

}  // namespace

constexpr Family kReduceFamily{
    .attributes = kReduceAttributes, .infer = InferReduce, .check = CheckReduce};

constexpr Family kArgExtremeFamily{
    .attributes = kArgAttributes, .infer = InferArg, .check = CheckArg};

constexpr Family kTopKFamily{
    .outputs = 2, .attributes = kTopKAttributes, .infer = InferTopK, .check = CheckTopK};

constexpr Family kCumulativeSumFamily{
    .attributes = kCumulativeSumAttributes, .infer = InferSameShape, .check = CheckCumulativeSum};

Reduction ReadReduction(const NodeView& node) {
  const Shape input = node.input(0).shape;
  const Span<const int32_t> axes = node.get(kAxes);
  Reduction reduction;
  for (int axis = input.rank() - 1; axis >= 0; --axis) {
    const bool reduced = std::binary_search(axes.begin(), axes.end(), axis);
    (reduced ? reduction.reduced : reduction.kept).AddOuter(input[axis], StrideOf(input, axis));
  }
  return reduction;
}

}  // namespace octavo::ops
