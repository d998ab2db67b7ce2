#include "runtime/ops/normalize.h"

#include <array>

namespace octavo::ops {
namespace {

constexpr AttributeSpec kLayerNormAttributes[] = {kEpsilon, kRms,           kMultipliers,
                                                  kOffsets, kVarianceFloor, kFloat32Steps};

Status CheckSameKind(const NodeView& node) {
  OCTAVO_TRY(CheckType("output", node.output(0), node.input(0).type));
  return CheckFloatOrQuantized(node.input(0), node.output(0));
}

Status InferLayerNorm(const NodeView& node, int /*output*/, Shape& shape) {
  shape = node.input(0).shape;
  for (const int i : {1, 2}) {
    const char* role = i == 1 ? "gain" : "offset";
    const TensorView vector = node.input(i);
    OCTAVO_TRY(CheckType(role, vector, DataType::kFloat32));
    if (vector.shape != Shape{shape.last()}) {
      return InvalidModel("{} has shape {}, expected {} values", role, vector.shape, shape.last());
    }
  }
  return {};
}

Status CheckLayerNorm(const NodeView& node) {
  OCTAVO_TRY(CheckSameKind(node));
  const TensorView input = node.input(0);
  if (input.type == DataType::kFloat32) return {};
  if (node.get(kRms) && input.type == DataType::kInt16 && input.zero_point() != 0)
    return Unsupported("its int16 input has a zero point");
  const int32_t length = input.shape.last();
  if (length > kMaxQuantizedNormLength) {
    return Unsupported("rows of {} exceed the limit of {}", length, kMaxQuantizedNormLength);
  }
  const auto floor = node.get(kVarianceFloor);
  if (floor.empty() || floor[0] < 0 || floor[1] < 0 || floor[1] > 29) {
    return InvalidModel("attribute 'variance_floor' is missing or out of range");
  }
  OCTAVO_TRY(CheckAttributeSize(node, kOffsets, length));
  return CheckMultipliers(node, length);
}

}  // namespace

constexpr Family kL2NormalizeFamily{.infer = InferSameShape, .check = CheckSameKind};

constexpr Family kLayerNormFamily{.min_inputs = 3,
                                  .max_inputs = 3,
                                  .attributes = kLayerNormAttributes,
                                  .infer = InferLayerNorm,
                                  .check = CheckLayerNorm};

}  // namespace octavo::ops
