#include "graph/edit/sampling.h"

#include <optional>

namespace octavo {

// Each piece is 0 at the ends that it is clipped to.
Value CubicWeight(const Value& distance, float slope) {
  const Value near = distance.Clip(0, 1);
  const Value line = near * (slope + 2) - (slope + 3);
  const Value inner = line * near.Apply(ops::kSquare) + 1;
  const Value far = distance.Clip(1, 2);
  const Value square = (far - 2).Apply(ops::kSquare);
  return inner + square * (far - 1) * slope;
}

std::vector<Tap> TapsAround(const Value& position, Interpolation interpolation) {
  if (interpolation == Interpolation::kNearest)
    return {{position.Apply(ops::kRound).Cast(DataType::kInt32), position.Like(1)}};
  const Value floor = position.Apply(ops::kFloor);
  const Value fraction = position - floor;
  const Value index = floor.Cast(DataType::kInt32);
  if (interpolation == Interpolation::kLinear)
    return {{index, 1 - fraction}, {index + 1, fraction}};
  std::vector<Tap> taps;
  for (int offset = -1; offset <= 2; ++offset)
    taps.push_back({index + offset, CubicWeight((fraction - offset).Apply(ops::kAbs), -0.75F)});
  return taps;
}

Neighbours Bound(std::vector<Tap> taps, const Dim& extent, Outside outside, bool corners) {
  for (auto& [index, weight] : taps) {
    if (outside == Outside::kZeros) weight = weight.Where(index.Within(0, extent - 1), 0);
    if (outside == Outside::kReflection) {
      const Dim period = corners ? Max(extent * 2 - 2, 1) : extent * 2;
      index = index.Apply(ops::kFloorMod, period);
      index = index.AtMost(index.Like(corners ? period : period - 1) - index);
    }
    index = index.AtLeast(0).AtMost(extent - 1);
  }
  return {std::move(taps), extent};
}

Value Blend(const Value& pixels, const Value& image, const std::vector<Neighbours>& axes,
            const Operator& combine) {
  const Dims shape = pixels.dims();
  const Value table = pixels.Reshape({shape.elements(0, shape.rank() - 1), shape.last()});
  std::vector<Tap> corners = {{image, pixels.Like(1)}};
  for (const Neighbours& axis : axes) {
    for (const Tap& corner : std::exchange(corners, {})) {
      const Value first = corner.index * axis.extent;
      for (const Tap& tap : axis.taps)
        corners.push_back({first + tap.index, corner.weight * tap.weight});
    }
  }
  std::optional<Value> result;
  for (const auto& [index, weight] : corners) {
    const Value rows = table.Apply(ops::kGather, index);
    const Value term = rows * weight.Reshape(WithAxis(weight.dims(), -1));
    result = result ? result->Apply(combine, term) : term;
  }
  return result.value_or(table);
}

}  // namespace octavo
