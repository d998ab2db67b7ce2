#include "runtime/operator.h"

#include <algorithm>

namespace octavo {
namespace {

// These look at bits, so that an integer model needs no floating point even to be checked.
constexpr uint32_t kInfinityBits = 0x7F800000;
bool IsNan(float value) { return (BitCast<uint32_t>(value) & INT32_MAX) > kInfinityBits; }
bool IsScale(float value, bool allow_zero) {
  const auto bits = BitCast<uint32_t>(value);
  return (bits > 0 || allow_zero) && bits < kInfinityBits;
}

Status CheckRowScales(const TensorView& tensor) {
  const int axis = tensor.quantization.axis;
  if (tensor.type != DataType::kInt8 || tensor.kind != TensorKind::kActivation ||
      tensor.is_quantized() || !tensor.quantization.zero_points.empty())
    return InvalidModel("only an int8 activation without stored scales can have one for each row");
  if (axis < 0 || axis >= tensor.shape.rank())
    return InvalidModel("shape {} has no rows behind {} axes", tensor.shape, axis);
  if (tensor.ByteSizeWithScales() <= kMaxTensorBytes) return {};
  return Unsupported("shape {} exceeds the limit of {} bytes", tensor.shape, kMaxTensorBytes);
}

Status CheckBlocks(const TensorView& tensor) {
  const QuantizationView& quantization = tensor.quantization;
  if (tensor.is_constant() && quantization.block > 0 && quantization.axis >= 0 &&
      quantization.axis < tensor.shape.rank() &&
      quantization.BlockOf(tensor.shape, tensor.elements() - 1) + 1 == quantization.scales.size())
    return {};
  return InvalidModel("{} scales do not fit blocks of {} along axis {} of a constant of shape {}",
                      quantization.scales.size(), quantization.block, quantization.axis,
                      tensor.shape);
}

Status CheckFactors(const TensorView& tensor) {
  const QuantizationView& quantization = tensor.quantization;
  const int block = quantization.block;
  if (!tensor.is_constant() || tensor.shape.rank() != 2 || quantization.axis != 0 ||
      (tensor.type != DataType::kInt8 && tensor.type != DataType::kInt4) ||
      quantization.scales.size() != static_cast<size_t>(tensor.shape[0]) ||
      AnyOf(quantization.zero_points, [](int32_t code) { return code != 0; }))
    return InvalidModel("two-level scales are for the rows of a symmetric int8 or int4 matrix");
  if (block == 0 || block % kLeastBlock != 0 || tensor.shape[1] % block != 0 ||
      quantization.factors.size() != static_cast<size_t>(tensor.elements() / block)) {
    return InvalidModel("{} factors do not fit blocks of {} in shape {}",
                        quantization.factors.size(), block, tensor.shape);
  }
  int8_t lowest = 0;
  int8_t highest = 0;
  for (const int8_t factor : quantization.factors) {
    lowest = std::min(lowest, factor);
    highest = std::max(highest, factor);
  }
  if (lowest >= kBlockFactors.min && highest <= kBlockFactors.max) return {};
  return InvalidModel("a block's factor is not from {} to {}", kBlockFactors.min,
                      kBlockFactors.max);
}

Status CheckGranularity(const TensorView& tensor, int index, Granularity allowed) {
  const Granularity own = tensor.quantization.granularity;
  if (own == Granularity::kTensorOrAxis || (index == 0 && own == allowed)) return {};
  return Unsupported("'{}' cannot have a scale for each {}", tensor.name,
                     own == Granularity::kRow ? "row" : "block");
}

Status CheckQuantization(const TensorView& tensor) {
  const QuantizationView& quantization = tensor.quantization;
  const size_t channels = quantization.scales.size();
  if (tensor.type == DataType::kFloat32 || tensor.type == DataType::kFloat16 ||
      tensor.type == DataType::kBool) {
    return InvalidModel("a {} tensor cannot have a scale", tensor.type);
  }
  if (quantization.zero_points.size() != 1 && quantization.zero_points.size() != channels) {
    return InvalidModel("it has {} scales but {} zero points", channels,
                        quantization.zero_points.size());
  }
  if (quantization.per_block()) {
    OCTAVO_TRY(CheckBlocks(tensor));
  } else if (quantization.two_level()) {
    OCTAVO_TRY(CheckFactors(tensor));
  } else if (quantization.per_channel()) {
    const int axis = quantization.axis;
    if (axis < 0 || axis >= tensor.shape.rank() ||
        static_cast<size_t>(tensor.shape[axis]) != channels) {
      return InvalidModel("{} scales do not fit axis {} of shape {}", channels, axis, tensor.shape);
    }
  }
  const CodeRange range = RangeOf(tensor.type);
  for (size_t channel = 0; channel < channels; ++channel) {
    // Converters give a channel of zeros the scale zero. Nothing divides by a constant's scale.
    if (!IsScale(quantization.scale(channel), /*allow_zero=*/tensor.is_constant())) {
      return InvalidModel("scale {} is not a positive, finite number", channel);
    }
    const int32_t zero_point = quantization.zero_point(channel);
    if (zero_point < range.min || zero_point > range.max) {
      return InvalidModel("zero point {} is outside the range of {}", zero_point, tensor.type);
    }
  }
  return {};
}

Status CheckOperandCounts(const NodeView& node) {
  const Family& family = *node.op().family;
  const int inputs = node.input_count();
  if (inputs < family.min_inputs) {
    return InvalidModel("it has {} inputs, expected at least {}", inputs, family.min_inputs);
  }
  if (inputs > family.max_inputs) {
    return InvalidModel("it has {} inputs, expected at most {}", inputs, family.max_inputs);
  }
  const int required = family.max_inputs == kAnyNumber ? inputs : family.min_inputs;
  for (int i = 0; i < required; ++i) {
    if (!node.input(i).present()) return InvalidModel("input {} may not be omitted", i);
  }
  if (family.outputs == kAnyNumber) {
    if (node.output_count() == 0) return InvalidModel("it has no output");
  } else if (node.output_count() != family.outputs) {
    return InvalidModel("it has {} outputs, expected {}", node.output_count(), family.outputs);
  }
  return {};
}

Status CheckAttributes(const NodeView& node) {
  int known = node.has(kStrict) ? 1 : 0;
  const auto specs = node.op().family->attributes;
  for (const AttributeSpec& spec : specs) {
    const AttributeView attribute = node.attribute(spec);
    if (attribute.name == nullptr) {
      if (spec.role != AttributeRole::kRequired) continue;
      return InvalidModel("attribute '{}' is missing", spec.name);
    }
    ++known;
    if (attribute.type != spec.type) {
      return InvalidModel("attribute '{}' has the wrong type", spec.name);
    }
    if (spec.count != AttributeSpec::kAnyCount && attribute.size() != spec.count) {
      return InvalidModel("attribute '{}' has {} values, expected {}", spec.name, attribute.size(),
                          spec.count);
    }
    if (AnyOf(attribute.floats, IsNan)) {
      return InvalidModel("attribute '{}' holds a NaN", spec.name);
    }
  }
  if (known == node.attribute_count()) return {};
  for (int i = 0; i < node.attribute_count(); ++i) {
    const char* name = node.attribute_at(i).name;
    const auto names = [&](const AttributeSpec& spec) { return SameName(spec.name, name); };
    if (!names(kStrict) && !AnyOf(specs, names)) return Unsupported("unknown attribute '{}'", name);
  }
  return InvalidModel("an attribute is given twice");
}

}  // namespace

const Operator* FindOperator(OperatorList operators, const char* name) {
  for (const Operator* op : operators) {
    if (SameName(op->name, name)) return op;
  }
  return nullptr;
}

Status CheckTensor(const TensorView& tensor) {
  if (AnyOf(tensor.shape, [](int32_t extent) { return extent < 1; })) {
    return InvalidModel("shape {} has an extent below 1", tensor.shape);
  }
  const int64_t bytes = ByteSize(tensor.type, tensor.shape);
  if (bytes > kMaxTensorBytes || tensor.shape.elements() > kMaxTensorBytes) {
    return Unsupported("shape {} exceeds the limit of {} bytes", tensor.shape, kMaxTensorBytes);
  }
  const bool has_data =
      tensor.is_constant() || (tensor.kind == TensorKind::kState && !tensor.data.empty());
  if (static_cast<int64_t>(tensor.data.size()) != (has_data ? bytes : 0)) {
    return InvalidModel("it holds {} bytes, expected {} for {} {}", tensor.data.size(),
                        has_data ? bytes : 0, tensor.type, tensor.shape);
  }
  if ((tensor.type == DataType::kInt4 && !tensor.is_constant()) ||
      (tensor.type == DataType::kFloat16 && tensor.kind == TensorKind::kState)) {
    return Unsupported("only constants can be {}", tensor.type);
  }
  if (tensor.quantization.per_row()) return CheckRowScales(tensor);
  return tensor.is_quantized() ? CheckQuantization(tensor) : Status();
}

Status CheckSignature(const NodeView& node) {
  OCTAVO_TRY(CheckOperandCounts(node));
  return CheckAttributes(node);
}

Status CheckNode(const NodeView& node) {
  OCTAVO_TRY(CheckSignature(node));
  const Family& family = *node.op().family;
  for (int i = 0; kBuildsFineScales && i < node.input_count(); ++i) {
    const TensorView input = node.input(i);
    if (i != family.two_level_input || !input.quantization.two_level())
      OCTAVO_TRY(CheckGranularity(input, i, family.input_scales));
  }
  for (int i = 0; i < node.output_count(); ++i) {
    if (kBuildsFineScales) OCTAVO_TRY(CheckGranularity(node.output(i), i, family.output_scales));
    Shape expected;
    OCTAVO_TRY(family.infer(node, i, expected));
    if (node.output(i).type == DataType::kFloat16)
      return Unsupported("an output cannot be float16");
    const Shape found = node.output(i).shape;
    if (found != expected) {
      return InvalidModel("output {} has shape {}, expected {}", i, found, expected);
    }
  }
  return family.check(node);
}

}  // namespace octavo
