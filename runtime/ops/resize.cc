#include "runtime/ops/resize.h"

#include <array>

namespace octavo::ops {
namespace {

constexpr AttributeSpec kAttributes[] = {kSize,     kCoordinates,    kZoom,
                                         kRounding, kExactPositions, kPositions};

Status Infer(const NodeView& node, int /*output*/, Shape& shape) {
  const TensorView input = node.input(0);
  OCTAVO_TRY(CheckRank("input", input, 4));
  OCTAVO_TRY(CheckAttributeRange(node, kCoordinates, 0, static_cast<int>(Coordinates::kHalfPixel)));
  OCTAVO_TRY(CheckAttributeRange(node, kRounding, 0, static_cast<int>(Rounding::kUp)));
  OCTAVO_TRY(CheckAttributeRange(node, kExactPositions, 0, 1));
  const auto size = node.get(kSize);
  constexpr int32_t kLimit = 1 << 20;  // Bounds the list of positions.
  if (size[0] > kLimit || size[1] > kLimit) {
    return Unsupported("size {} by {} exceeds the limit of {} a side", size[0], size[1], kLimit);
  }
  shape = {input.shape[0], size[0], size[1], input.shape[3]};
  return {};
}

Status Check(const NodeView& node) {
  const TensorView input = node.input(0);
  const Shape output = node.output(0).shape;
  OCTAVO_TRY(CheckAllSameCodes(node));
  if (input.type != DataType::kFloat32 && !IsCodeType(input.type)) {
    return Unsupported("input is {}, expected float32 or up to 16 bits", input.type);
  }
  OCTAVO_TRY(CheckAttributeSize(node, kPositions, 2 * (size_t{0} + output[1] + output[2])));
  const auto values = node.get(kPositions);
  for (size_t i = 0; i < values.size() / 2; ++i) {
    const ResizePosition position{values[2 * i], values[2 * i + 1]};
    const int32_t extent = input.shape[i < static_cast<size_t>(output[1]) ? 1 : 2];
    if (position.index < 0 || position.index >= extent || position.next() >= extent ||
        position.weight < 0 || position.weight >= ResizePosition::kOne) {
      return InvalidModel("position {} lies outside the input", i);
    }
  }
  return {};
}

}  // namespace

constexpr Family kResizeFamily{.attributes = kAttributes, .infer = Infer, .check = Check};

}  // namespace octavo::ops
