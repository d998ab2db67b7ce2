#include "runtime/ops/weighted_sum.h"

#include <array>

#include "runtime/ops/dynamic.h"
#include "runtime/ops/round_once.h"

namespace octavo::ops {
namespace {

constexpr AttributeSpec kAttributes[] = {kStrides,      kDilations,  kPadding,   kSamePadding,
                                         kKeepDims,     kClamp,      kCodeRange, kMultipliers,
                                         kWideRounding, kFloatRatio, kRoundOnce};

Status DescribeFullyConnected(const NodeView& node, Convolution& convolution) {
  const TensorView input = node.input(0);
  const TensorView filter = node.input(kFilter);
  for (const AttributeSpec& spec :
       std::initializer_list<AttributeSpec>{kStrides, kDilations, kPadding, kSamePadding}) {
    if (node.has(spec)) return InvalidModel("it cannot have attribute '{}'", spec.name);
  }
  OCTAVO_TRY(CheckRank("filter", filter, 2));
  const int32_t depth = filter.shape[1];
  const bool keep_dims = node.get(kKeepDims);
  if (input.elements() % depth != 0 ||
      (keep_dims && (input.shape.rank() == 0 || input.shape.last() != depth))) {
    return InvalidModel("filter takes rows of {} values, input has shape {}", depth, input.shape);
  }
  convolution.window.rows.input = convolution.window.rows.output = input.elements() / depth;
  convolution.input_channels = convolution.output_step = convolution.tap_step = depth;
  convolution.output_channels = filter.shape[0];
  return {};
}

Status DescribeWindowed(const NodeView& node, Convolution& convolution) {
  const TensorView input = node.input(0);
  const TensorView filter = node.input(kFilter);
  if (node.has(kKeepDims)) return InvalidModel("it cannot have attribute 'keep_dims'");
  OCTAVO_TRY(CheckRank("input", input, 4));
  OCTAVO_TRY(CheckRank("filter", filter, 4));
  OCTAVO_TRY(ReadWindow(node, input.shape, filter.shape[1], filter.shape[2], convolution.window));
  if (&node.op() != &kDepthwiseConv) return DescribeGroups(input.shape, filter.shape, convolution);
  const int32_t channels = input.shape[3];
  if (filter.shape[0] != 1 || filter.shape[3] % channels != 0) {
    return InvalidModel("filter has shape {}, expected [1, height, width, a multiple of {}]",
                        filter.shape, channels);
  }
  convolution.batch = input.shape[0];
  convolution.input_channels = convolution.groups = channels;
  convolution.output_channels = convolution.tap_step = filter.shape[3];
  convolution.output_step = 1;
  return {};
}

Status Describe(const NodeView& node, Convolution& convolution) {
  return &node.op() == &kFullyConnected ? DescribeFullyConnected(node, convolution)
                                        : DescribeWindowed(node, convolution);
}

Status Infer(const NodeView& node, int /*output*/, Shape& shape) {
  Convolution convolution;
  OCTAVO_TRY(Describe(node, convolution));
  const auto& [rows, columns] = convolution.window;
  if (&node.op() != &kFullyConnected) {
    shape = {convolution.batch, rows.output, columns.output, convolution.output_channels};
  } else if (node.get(kKeepDims)) {
    shape = node.input(0).shape;
    shape[shape.rank() - 1] = convolution.output_channels;
  } else {
    shape = {rows.output, convolution.output_channels};
  }
  return {};
}

Status CheckIntegerFilter(const NodeView& node, const TensorView& input) {
  const QuantizationRule& rule = node.op().rule;
  const TensorView filter = node.input(rule.weights);
  const bool narrow = filter.type == DataType::kInt8 || filter.type == DataType::kInt4;
  if (filter.type != input.type && (!narrow || input.type == DataType::kUInt8)) {
    return Unsupported("a filter of {} cannot take an input of {}", filter.type, input.type);
  }
  if (!filter.is_quantized()) return InvalidModel("filter has no scale");
  if (!filter.quantization.per_channel() || filter.quantization.axis == rule.weight_axis) return {};
  return Unsupported("filter cannot have a scale for each index of axis {}",
                     filter.quantization.axis);
}

Status CheckRawSums(const NodeView& node) {
  const TensorView input = node.input(0);
  OCTAVO_TRY(CheckType("input", input, DataType::kInt8));
  OCTAVO_TRY(CheckQuantized("input", input));
  OCTAVO_TRY(CheckRangeOperand(node.input(kDataRangeInput)));
  OCTAVO_TRY(CheckRangeOperand(node.input(kFilterRangeInput)));
  if (node.input(kBias).present() || node.has(kClamp) || node.has(kCodeRange) ||
      node.has(kMultipliers)) {
    return InvalidModel("with an int32 output it takes no bias, clamp or multipliers");
  }
  return CheckIntegerFilter(node, input);
}

Status CheckRowScaledLayer(const NodeView& node) {
  const TensorView input = node.input(0);
  const int axis = &node.op() == &kFullyConnected ? input.shape.rank() - 1 : 1;
  if (input.quantization.axis != axis ||
      (&node.op() == &kFullyConnected && input.shape.last() != node.input(kFilter).shape[1]))
    return Unsupported("the input's scales are not one for each image, or each row of the product");
  OCTAVO_TRY(CheckType("output", node.output(0), DataType::kFloat32));
  OCTAVO_TRY(CheckActivation(node));
  if (node.input(kBias).present())
    OCTAVO_TRY(CheckType("bias", node.input(kBias), DataType::kFloat32));
  return CheckIntegerFilter(node, input);
}

int64_t Macs(const NodeView& node) {
  return int64_t{node.output(0).elements()} * ReadConvolution(node).depth();
}

}  // namespace

constexpr Family kWeightedSumFamily{.min_inputs = 2,
                                    .max_inputs = 5,
                                    .attributes = kAttributes,
                                    .input_scales = Granularity::kRow,
                                    .two_level_input = kFilter,
                                    .infer = Infer,
                                    .check = CheckWeightedOperands,
                                    .macs = Macs};

Convolution ReadConvolution(const NodeView& node) {
  Convolution convolution;
  (void)Describe(node, convolution);
  return convolution;
}

Status DescribeGroups(const Shape& input, const Shape& filter, Convolution& convolution) {
  if (input[3] % filter[3] != 0) {
    return InvalidModel("filter has {} input channels, input has {}", filter[3], input[3]);
  }
  convolution.batch = input[0];
  convolution.input_channels = input[3];
  convolution.output_channels = filter[0];
  convolution.groups = input[3] / filter[3];
  convolution.tap_step = filter[3];
  convolution.output_step = convolution.depth();
  if (filter[0] % convolution.groups == 0) return {};
  return InvalidModel("filter has {} outputs, which {} groups cannot share", filter[0],
                      convolution.groups);
}

Status CheckWeightedOperands(const NodeView& node) {
  const QuantizationRule& rule = node.op().rule;
  const TensorView input = node.input(0);
  const TensorView bias = node.input(rule.bias);
  const TensorView output = node.output(0);
  if (bias.present() && bias.elements() != output.shape.last()) {
    return InvalidModel("bias has shape {}, expected {} values", bias.shape, output.shape.last());
  }
  const TensorView filter = node.input(rule.weights);
  if (filter.quantization.two_level() &&
      (!input.quantization.per_row() || output.type != DataType::kFloat32))
    return Unsupported("weights with a scale for each block take an input with one for each row");
  if (Is<DataType::kInt32>(output.type)) return CheckRawSums(node);
  for (int i = rule.bias == QuantizationRule::kNone ? 2 : 3; i < node.input_count(); ++i) {
    if (node.input(i).present()) return InvalidModel("it cannot have input {}", i);
  }
  if (input.quantization.per_row()) return CheckRowScaledLayer(node);
  const bool float_sums = HasFloatSums(node);
  OCTAVO_TRY(float_sums ? CheckQuantized("input", input) : CheckFloatOrQuantized(input, output));
  OCTAVO_TRY(CheckActivation(node));
  if (input.type == DataType::kFloat32) {
    if (filter.type != DataType::kFloat32) OCTAVO_TRY(CheckIntegerFilter(node, input));
    return bias.present() ? CheckType("bias", bias, DataType::kFloat32) : Status();
  }
  const bool wide = input.type == DataType::kInt16;
  if (bias.present() && !(wide && bias.type == DataType::kInt64)) {
    OCTAVO_TRY(CheckType("bias", bias, DataType::kInt32));
  }
  if (!wide && node.get(kWideRounding)) {
    return Unsupported("wide rounding is for int16, not {}", input.type);
  }
  OCTAVO_TRY(CheckIntegerFilter(node, input));
  return CheckMultipliers(node, float_sums ? 0 : filter.quantization.scales.size());
}

}  // namespace octavo::ops
