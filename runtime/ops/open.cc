#include "runtime/ops/open.h"

#include <algorithm>

namespace octavo::ops {
namespace {

constexpr AttributeSpec kExtentsAttributes[] = {kValues};
constexpr AttributeSpec kSequenceAttributes[] = {kCount};
constexpr AttributeSpec kRequireAttributes[] = {kHolds};
constexpr AttributeSpec kTrimAttributes[] = {kAxis, kCount};
constexpr AttributeSpec kSuppressionAttributes[] = {kCount, kMaxOverlap, kMinScore, kCentred};

Status CheckPlain(const TensorView& tensor) {
  if (tensor.is_quantized()) return Unsupported("'{}' cannot be quantized", tensor.name);
  return CheckComputable("input", tensor);
}

Status CheckScalar(const TensorView& tensor) {
  if (tensor.elements() == 1) return CheckPlain(tensor);
  return InvalidModel("'{}' has shape {}, expected one value", tensor.name, tensor.shape);
}

Status CheckExtents(const NodeView& node) {
  OCTAVO_TRY(CheckPlain(node.input(0)));
  OCTAVO_TRY(CheckAttributeSize(node, kValues, node.input(0).elements()));
  return CheckAllSameCodes(node);
}

Status InferSequence(const NodeView& node, int /*output*/, Shape& shape) {
  shape = {node.get(kCount)};
  return CheckAttributeRange(node, kCount, 1, INT32_MAX);
}

Status CheckSequence(const NodeView& node) {
  OCTAVO_TRY(CheckScalar(node.input(0)));
  OCTAVO_TRY(CheckScalar(node.input(kStep)));
  return CheckAllSameCodes(node);
}

Status InferRequire(const NodeView& node, int output, Shape& shape) {
  if (node.get(kHolds)) return InferSameShape(node, output, shape);
  return Unsupported("the source takes another branch at these extents; convert it for them");
}

Status InferTrim(const NodeView& node, int /*output*/, Shape& shape) {
  shape = node.input(0).shape;
  const int32_t axis = node.get(kAxis);
  OCTAVO_TRY(CheckAxis(axis, shape));
  shape[axis] = std::min(shape[axis], node.get(kCount));
  return CheckAttributeRange(node, kCount, 1, INT32_MAX);
}

Status CheckTrim(const NodeView& node) {
  OCTAVO_TRY(CheckScalar(node.input(kTrimCount)));
  OCTAVO_TRY(CheckType("the count", node.input(kTrimCount), DataType::kInt64));
  OCTAVO_TRY(CheckComputable("input", node.input(0)));
  return CheckSameCodes(node.input(0), node.output(0));
}

Status InferNonZero(const NodeView& node, int output, Shape& shape) {
  const TensorView input = node.input(0);
  OCTAVO_TRY(CheckAxis(0, input.shape));
  shape = output == kFoundCount ? Shape() : Shape{input.shape.rank(), input.elements()};
  return {};
}

Status CheckFound(const NodeView& node) {
  OCTAVO_TRY(CheckPlain(node.input(0)));
  OCTAVO_TRY(CheckType("output", node.output(0), DataType::kInt64));
  return CheckType("the count", node.output(kFoundCount), DataType::kInt64);
}

Status InferSuppression(const NodeView& node, int output, Shape& shape) {
  const Shape boxes = node.input(0).shape;
  const Shape scores = node.input(kBoxScores).shape;
  if (scores.rank() != 3 || boxes != Shape{scores[0], scores[2], 4})
    return InvalidModel("boxes {} and scores {} do not agree", boxes, scores);
  OCTAVO_TRY(CheckAttributeRange(node, kCount, 1, INT32_MAX));
  const int32_t rows = scores[0] * scores[1] * std::min(scores[2], node.get(kCount));
  shape = output == kFoundCount ? Shape() : Shape{rows, 3};
  return {};
}

Status CheckSuppression(const NodeView& node) {
  OCTAVO_TRY(CheckType("boxes", node.input(0), DataType::kFloat32));
  OCTAVO_TRY(CheckType("scores", node.input(kBoxScores), DataType::kFloat32));
  return CheckFound(node);
}

}  // namespace

constexpr Family kExtentsFamily{
    .attributes = kExtentsAttributes, .infer = InferSameShape, .check = CheckExtents};

constexpr Family kSequenceFamily{.min_inputs = 2,
                                 .max_inputs = 2,
                                 .attributes = kSequenceAttributes,
                                 .infer = InferSequence,
                                 .check = CheckSequence};

constexpr Family kRequireFamily{.attributes = kRequireAttributes,
                                .aliasing = Aliasing::kView,
                                .infer = InferRequire,
                                .check = CheckAllSameCodes};

constexpr Family kTrimFamily{.min_inputs = 2,
                             .max_inputs = 2,
                             .attributes = kTrimAttributes,
                             .infer = InferTrim,
                             .check = CheckTrim};

constexpr Family kNonZeroFamily{.outputs = 2, .infer = InferNonZero, .check = CheckFound};

constexpr Family kSuppressionFamily{.min_inputs = 2,
                                    .max_inputs = 2,
                                    .outputs = 2,
                                    .attributes = kSuppressionAttributes,
                                    .infer = InferSuppression,
                                    .check = CheckSuppression};

}  // namespace octavo::ops
