#include "runtime/open/lowering.h"

#include <algorithm>
#include <cmath>

#include "runtime/fixed_point.h"
#include "runtime/ops/reduce.h"
#include "runtime/ops/resize.h"
#include "runtime/ops/round_once.h"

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

// Where the outputs lie along one axis of the input.
class AxisMap {
 public:
  AxisMap(const NodeView& node, int axis) {
    const auto coordinates = node.get(ops::kCoordinates);
    const int32_t count = node.output(0).shape[axis];
    const int32_t corner = coordinates == Coordinates::kAlignCorners && count > 1 ? 1 : 0;
    half_ = coordinates == Coordinates::kHalfPixel ? 0.5 : 0;
    from_ = node.input(0).shape[axis] - corner;
    to_ = count - corner;
    const auto zoom = node.get(ops::kZoom);
    if (zoom.empty() || corner != 0) return;
    zoom_ = zoom[axis - 1];
  }

  // The product is exact, and so then is a quotient that is whole or a half. A zoom is divided by
  // in its own precision, which lands on the ties of the decimal that it was rounded from.
  double Exact(int32_t i) const {
    if (zoom_ != 0 && zoom_ != static_cast<float>(to_) / static_cast<float>(from_))
      return double{static_cast<float>(i + half_) / zoom_} - half_;
    return (i + half_) * static_cast<double>(from_) / static_cast<double>(to_) - half_;
  }

  double InFloat(int32_t i) const {
    const float ratio =
        zoom_ != 0 ? 1 / zoom_ : static_cast<float>(from_) / static_cast<float>(to_);
    return double{static_cast<float>(i + half_) * ratio} - half_;
  }

  double ByTenBitSteps(int32_t i) const {
    const int64_t step = (1024 * from_ + to_ / 2) / to_;
    const int64_t fixed = i * step + (half_ != 0 ? step / 2 - 512 : 0);
    return static_cast<double>(fixed) / 1024;
  }

 private:
  double half_;
  int64_t from_;
  int64_t to_;
  float zoom_ = 0;
};

void WriteAxis(const NodeView& node, int axis, int32_t* positions) {
  const TensorView input = node.input(0);
  const AxisMap map(node, axis);
  const bool nearest = &node.op() == &ops::kResizeNearest;
  const bool exact = node.get(ops::kExactPositions);
  const bool stepped = !nearest && !node.has(ops::kZoom) &&
                       (input.type == DataType::kInt8 || input.type == DataType::kInt16);
  const int bits =
      exact && ElementBits(input.type) == 8 ? ResizePosition::kByteBits : ResizePosition::kBits;
  for (int32_t i = 0; i < node.output(0).shape[axis]; ++i) {
    double position = exact ? map.Exact(i) : (stepped ? map.ByTenBitSteps(i) : map.InFloat(i));
    if (nearest) position = Nearest(position, node.get(ops::kRounding));
    position = std::clamp<double>(position, 0, input.shape[axis] - 1);
    const int64_t fine = std::llround(std::ldexp(position, bits)) << (ResizePosition::kBits - bits);
    *positions++ = static_cast<int32_t>(fine / ResizePosition::kOne);
    *positions++ = static_cast<int32_t>(fine % ResizePosition::kOne);
  }
}

}  // namespace

Multiplier ToMultiplier(double factor) {
  constexpr int64_t kOne = int64_t{1} << 31;
  if (!(std::abs(factor) < kOne - 1)) {
    return {factor < 0 ? -INT32_MAX : INT32_MAX, Multiplier::kMaxShift};
  }
  int shift = 0;
  int64_t fraction = std::llround(std::frexp(factor, &shift) * kOne);
  if (fraction == kOne) {
    fraction /= 2;
    ++shift;
  }
  if (shift < Multiplier::kMinShift) return {};
  return {static_cast<int32_t>(fraction), shift};
}

Multiplier MeanMultiplier(const NodeView& node) {
  const Multiplier whole = ToMultiplier(double{node.input(0).quantization.scale()} /
                                        node.output(0).quantization.scale());
  const int32_t count = ops::ReadReduction(node).reduced.size();
  const int shift = std::min<int>(BitLength(count) - 1, whole.shift - Multiplier::kMinShift);
  const Multiplier share{static_cast<int32_t>((int64_t{whole.fraction} << shift) / count),
                         whole.shift - shift};
  return node.get(ops::kRoundOnce) ? ops::RoundingOnce(share, node.output(0).type) : share;
}

Status WriteResizePositions(const NodeView& node, int32_t* positions) {
  if (AnyOf(node.get(ops::kZoom), [](float zoom) { return !(zoom > 1e-10F); }))
    return Unsupported("its zoom is not a positive number");
  WriteAxis(node, 1, positions);
  WriteAxis(node, 2, positions + 2 * node.output(0).shape[1]);
  return {};
}

}  // namespace octavo::lowering
