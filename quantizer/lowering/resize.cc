#include "runtime/ops/resize.h"

#include <algorithm>
#include <cmath>

#include "quantizer/error.h"
#include "quantizer/lowering/families.h"

namespace octavo::lowering {
namespace {

using ops::Coordinates;
using ops::ResizePosition;

double Nearest(double position, ops::Rounding rounding) {
  switch (rounding) {
    case ops::Rounding::kDown: return std::floor(position);
    case ops::Rounding::kHalfUp: return std::floor(position + 0.5);
    case ops::Rounding::kHalfDown: return std::ceil(position - 0.5);
    default: return std::ceil(position);
  }
}

void AppendAxis(const NodeView& node, int axis, Ints& positions) {
  const TensorView input = node.input(0);
  const auto coordinates = static_cast<Coordinates>(node.integer(ops::kCoordinates.name));
  const bool half_pixel = coordinates == Coordinates::kHalfPixel;
  const int32_t count = node.output(0).shape[axis];
  const int32_t corner = coordinates == Coordinates::kAlignCorners && count > 1 ? 1 : 0;
  const int64_t from = input.shape[axis] - corner;
  const int64_t to = count - corner;
  float ratio = static_cast<float>(from) / static_cast<float>(to);
  const auto zoom = node.floats(ops::kZoom.name);
  if (!zoom.empty() && corner == 0) ratio = 1 / zoom[axis - 1];
  if (!(ratio >= 0 && ratio < 1e10F)) throw Error("its zoom is not a positive number");
  // TensorFlow Lite steps through signed codes in 1024ths of a pixel.
  const bool coarse =
      zoom.empty() && (input.type == DataType::kInt8 || input.type == DataType::kInt16);
  const int64_t step = (1024 * from + to / 2) / to;
  for (int32_t i = 0; i < count; ++i) {
    const double half = half_pixel ? 0.5 : 0;
    double position = double{static_cast<float>(i + half) * ratio} - half;
    if (&node.op() == &ops::kResizeNearest) {
      position = Nearest(position, static_cast<ops::Rounding>(node.integer(ops::kRounding.name)));
    } else if (coarse) {
      const int64_t fixed = i * step + (half_pixel ? step / 2 - 512 : 0);
      position = static_cast<double>(fixed) / 1024;
    }
    const int64_t fine =
        std::llround(std::clamp<double>(position, 0, input.shape[axis] - 1) * ResizePosition::kOne);
    positions.push_back(static_cast<int32_t>(fine / ResizePosition::kOne));
    positions.push_back(static_cast<int32_t>(fine % ResizePosition::kOne));
  }
}

}  // namespace

Attributes LowerResize(const NodeView& node) {
  Ints positions;
  AppendAxis(node, 1, positions);
  AppendAxis(node, 2, positions);
  return {{ops::kPositions, positions}};
}

}  // namespace octavo::lowering
