#include "runtime/ops/detection.h"

#include <array>

#include "runtime/ops/common.h"

namespace octavo::ops {
namespace {

constexpr AttributeSpec kAttributes[] = {kLimits, kThresholds, kBoxScales};

Status Infer(const NodeView& node, int output, Shape& shape) {
  const Shape boxes = node.input(0).shape;
  const Shape scores = node.input(kScores).shape;
  const Shape anchors = node.input(kAnchors).shape;
  if (boxes.rank() != 3 || boxes[0] != 1 || boxes[2] < 4 ||
      scores != Shape{1, boxes[1], scores.last()} || anchors != Shape{boxes[1], 4}) {
    return InvalidModel("boxes {}, scores {} and anchors {} do not agree", boxes, scores, anchors);
  }
  const auto limits = node.get(kLimits);
  if (limits[0] < 1 || limits[0] > scores.last() || limits[0] < scores.last() - 1) {
    return InvalidModel("scores of shape {} are not for {} classes", scores, limits[0]);
  }
  const int64_t count = int64_t{limits[1]} * limits[2];
  if (limits[1] < 1 || limits[2] < 1 || limits[3] < 0 || count > (1 << 20)) {
    return InvalidModel("it asks for {} detections of {} classes each, and {} for each class",
                        limits[1], limits[2], limits[3]);
  }
  shape = output == 3 ? Shape{1} : Shape{1, static_cast<int32_t>(count)};
  if (output == 0) shape.push_back(4);
  return {};
}

Status Check(const NodeView& node) {
  for (int i = 0; i < 3; ++i) OCTAVO_TRY(CheckType("an input", node.input(i), DataType::kFloat32));
  for (int i = 0; i < 4; ++i)
    OCTAVO_TRY(CheckType("an output", node.output(i), DataType::kFloat32));
  return {};
}

}  // namespace

constexpr Family kDetectionFamily{.min_inputs = 3,
                                  .max_inputs = 3,
                                  .outputs = 4,
                                  .attributes = kAttributes,
                                  .infer = Infer,
                                  .check = Check};

}  // namespace octavo::ops
