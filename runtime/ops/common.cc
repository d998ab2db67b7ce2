#include "runtime/ops/common.h"

#include <algorithm>
#include <limits>

namespace octavo::ops {
namespace {

// An integer that sorts as `value` does, so that checking needs no floating point.
int32_t OrderOf(float value) {
  const auto bits = BitCast<int32_t>(value);
  return bits < 0 ? -(bits & INT32_MAX) : bits;
}

}  // namespace

RealRange ReadClamp(const NodeView& node) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const auto bounds = node.get(kClamp);
  return bounds.empty() ? RealRange{-kInfinity, kInfinity} : RealRange{bounds[0], bounds[1]};
}

OutputCodes ReadOutputCodes(const NodeView& node) {
  const TensorView output = node.output(0);
  const auto range = node.get(kCodeRange);
  return {output.zero_point(),
          range.empty() ? RangeOf(output.type) : CodeRange{range[0], range[1]}};
}

Status InferSameShape(const NodeView& node, int /*output*/, Shape& shape) {
  shape = node.input(0).shape;
  return {};
}

Status CheckRank(const char* role, const TensorView& tensor, int rank) {
  if (tensor.shape.rank() == rank) return {};
  return InvalidModel("{} has shape {}, expected rank {}", role, tensor.shape, rank);
}

Status CheckType(const char* role, const TensorView& tensor, DataType type) {
  if (tensor.type == type) return {};
  return Unsupported("{} is {}, expected {}", role, tensor.type, type);
}

Status CheckAxis(int32_t axis, const Shape& shape) {
  if (axis >= 0 && axis < shape.rank()) return {};
  return InvalidModel("shape {} has no axis {}", shape, axis);
}

Status CheckComputable(const char* role, const TensorView& tensor) {
  if (tensor.type != DataType::kInt4 && tensor.type != DataType::kFloat16) return {};
  return Unsupported("{} cannot be {}", role, tensor.type);
}

Status CheckIndices(const char* role, const TensorView& tensor) {
  if (tensor.type == DataType::kInt32 || tensor.type == DataType::kInt64) return {};
  return Unsupported("{} is {}, expected int32 or int64", role, tensor.type);
}

Status CheckFloatOrQuantized(const TensorView& input, const TensorView& output) {
  if (input.type == DataType::kFloat32) return CheckType("output", output, input.type);
  OCTAVO_TRY(CheckQuantized("input", input));
  return CheckQuantized("output", output);
}

Status CheckAllSameCodes(const NodeView& node) {
  for (int i = 0; i < node.input_count(); ++i) {
    if (node.input(i).present()) OCTAVO_TRY(CheckSameCodes(node.input(i), node.output(0)));
  }
  return {};
}

Status CheckQuantized(const char* role, const TensorView& tensor) {
  if (!IsCodeType(tensor.type)) {
    return Unsupported("{} is {}, expected int8, uint8 or int16", role, tensor.type);
  }
  if (tensor.quantization.scales.size() == 1) return {};
  return InvalidModel("{} has {} scales, expected 1", role, tensor.quantization.scales.size());
}

Status CheckSameCodes(const TensorView& input, const TensorView& output) {
  OCTAVO_TRY(CheckType("output", output, input.type));
  if (input.quantization.per_channel() || output.quantization.per_channel()) {
    return Unsupported("its operands cannot have a scale per channel");
  }
  const Span<const float> from = input.quantization.scales;
  const Span<const float> to = output.quantization.scales;
  if (from.size() == to.size() && (from.empty() || OrderOf(from[0]) == OrderOf(to[0])) &&
      input.zero_point() == output.zero_point()) {
    return {};
  }
  return InvalidModel("'{}' and '{}' must share one scale and zero point", input.name, output.name);
}

Status CheckActivation(const NodeView& node) {
  const RealRange clamp = ReadClamp(node);
  if (OrderOf(clamp.min) > OrderOf(clamp.max)) {
    return InvalidModel("the clamp's minimum is above its maximum");
  }
  const TensorView output = node.output(0);
  if (output.is_quantized() != node.has(kCodeRange)) {
    return InvalidModel("attribute 'code_range' goes with a quantized output, and only with one");
  }
  const CodeRange range = ReadOutputCodes(node).range;
  const CodeRange limits = RangeOf(output.type);
  if (range.min < limits.min || range.min > range.max || range.max > limits.max) {
    return InvalidModel("codes {} to {} are not a range of {}", range.min, range.max, output.type);
  }
  return {};
}

Status CheckAttributeSize(const NodeView& node, const AttributeSpec& spec, size_t size) {
  const size_t found = node.attribute(spec).size();
  if (found == size) return {};
  return InvalidModel("attribute '{}' has {} values, expected {}", spec.name, found, size);
}

Status CheckAttributeRange(const NodeView& node, const AttributeSpec& spec, int32_t low,
                           int32_t high) {
  const auto values = node.attribute(spec).ints;
  const int32_t value = values.empty() ? 0 : values[0];
  if (value >= low && value <= high) return {};
  return InvalidModel("attribute '{}' is {}, expected {} to {}", spec.name, value, low, high);
}

Status CheckMultipliers(const NodeView& node, size_t count) {
  OCTAVO_TRY(CheckAttributeSize(node, kMultipliers, 2 * count));
  if (kBuildsOpenShapes && node.attribute(kMultipliers).is_checked) return {};
  const Multipliers multipliers(node);
  for (size_t i = 0; i < count; ++i) {
    const int32_t shift = multipliers[i].shift;
    if (shift < Multiplier::kMinShift || shift > Multiplier::kMaxShift) {
      return InvalidModel("multiplier {} has shift {}, expected {} to {}", i, shift,
                          Multiplier::kMinShift, Multiplier::kMaxShift);
    }
  }
  return {};
}

}  // namespace octavo::ops
