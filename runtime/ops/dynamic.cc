#include "runtime/ops/dynamic.h"

#include <array>

#include "runtime/ops/broadcast.h"
#include "runtime/ops/softmax.h"

namespace octavo::ops {
namespace {

constexpr Shape kRangeShape = {2};
constexpr AttributeSpec kRescaleAttributes[] = {kClamp};
constexpr AttributeSpec kSoftmaxAttributes[] = {kBeta};

Status CheckCodes(const char* role, const TensorView& tensor) {
  OCTAVO_TRY(CheckType(role, tensor, DataType::kInt8));
  return CheckQuantized(role, tensor);
}

Status InferRescale(const NodeView& node, int output, Shape& shape) {
  if (output > 1) return InvalidModel("it has {} outputs, expected 1 or 2", node.output_count());
  shape = output == 0 ? node.input(0).shape : kRangeShape;
  return {};
}

Status CheckRescale(const NodeView& node) {
  const TensorView values = node.input(kRescaleValues);
  const TensorView bias = node.input(kRescaleBias);
  const TensorView output = node.output(0);
  if (values.type != DataType::kFloat32 && values.type != DataType::kInt32) {
    OCTAVO_TRY(CheckCodes("input", values));
  }
  if (values.quantization.per_channel() && values.quantization.axis != values.shape.rank() - 1) {
    return Unsupported("input has scales along an axis other than its last");
  }
  for (const int i : {kRescaleRange, kRescaleSecondRange, kRescaleTarget}) {
    OCTAVO_TRY(CheckRangeOperand(node.input(i)));
  }
  if (bias.present() &&
      (bias.type != DataType::kFloat32 || bias.elements() != values.shape.last())) {
    return InvalidModel("bias is {} {}, expected {} floats", bias.type, bias.shape,
                        values.shape.last());
  }
  const bool measures = node.output_count() == 2;
  const bool has_target = node.input(kRescaleTarget).present();
  if (measures && has_target) return InvalidModel("it both measures a range and is given one");
  if (measures) OCTAVO_TRY(CheckRangeOperand(node.output(kResultRange)));
  if (measures || has_target) return CheckCodes("output", output);
  return output.type == DataType::kFloat32 ? Status() : CheckQuantized("output", output);
}

Status InferBinary(const NodeView& node, int output, Shape& shape) {
  if (output == 0) return BroadcastShapes(node.input(0).shape, node.input(1).shape, shape);
  shape = kRangeShape;
  return {};
}

Status CheckBinary(const NodeView& node) {
  for (const int i : {0, 1}) {
    OCTAVO_TRY(CheckCodes("an input", node.input(i)));
    OCTAVO_TRY(CheckRangeOperand(node.input(2 + i)));
  }
  OCTAVO_TRY(CheckType("output", node.output(0), DataType::kInt32));
  return CheckRangeOperand(node.output(kResultRange));
}

Status CheckJoin(const NodeView& node) {
  for (int i = 0; i < node.input_count(); ++i) OCTAVO_TRY(CheckRangeOperand(node.input(i)));
  return CheckRangeOperand(node.output(0));
}

Status CheckSoftmax(const NodeView& node) {
  OCTAVO_TRY(CheckCodes("input", node.input(0)));
  OCTAVO_TRY(CheckRangeOperand(node.input(1)));
  return CheckCodes("output", node.output(0));
}

}  // namespace

Status CheckRangeOperand(const TensorView& tensor) {
  if (!tensor.present() || (tensor.type == DataType::kFloat32 && tensor.shape == kRangeShape))
    return {};
  return InvalidModel("range '{}' is {} {}, expected two floats", tensor.name, tensor.type,
                      tensor.shape);
}

constexpr Family kRescaleFamily{.max_inputs = 5,
                                .outputs = kAnyNumber,
                                .attributes = kRescaleAttributes,
                                .infer = InferRescale,
                                .check = CheckRescale};

constexpr Family kDynamicBinaryFamily{
    .min_inputs = 2, .max_inputs = 4, .outputs = 2, .infer = InferBinary, .check = CheckBinary};

constexpr Family kJoinRangesFamily{
    .max_inputs = kAnyNumber, .infer = InferSameShape, .check = CheckJoin};

constexpr Family kDynamicSoftmaxFamily{.min_inputs = 2,
                                       .max_inputs = 2,
                                       .attributes = kSoftmaxAttributes,
                                       .infer = InferSameShape,
                                       .check = CheckSoftmax};

}  // namespace octavo::ops
