// Reading an image at computed positions, spelled out in plain nodes. They gather the pixels around
// each position from a table with a row for each pixel, and blend them.

#pragma once

#include <vector>

#include "graph/edit/value.h"

namespace octavo {

enum class Interpolation : uint8_t { kLinear, kNearest, kCubic };
enum class Outside : uint8_t { kZeros, kBorder, kReflection };

// A pixel's int32 index along one axis, and its share of a sample.
struct Tap {
  Value index;
  Value weight;
};

// The pixels that contribute along one axis.
struct Neighbours {
  std::vector<Tap> taps;
  Dim extent;
};

// Keys's cubic, at a distance that is not negative. `slope` is its slope at a distance of 1.
Value CubicWeight(const Value& distance, float slope);

std::vector<Tap> TapsAround(const Value& position, Interpolation interpolation);

// Brings every index inside the axis. With `corners`, a reflection is about the centres of the
// outermost pixels, and not about their edges.
Neighbours Bound(std::vector<Tap> taps, const Dim& extent, Outside outside, bool corners = false);

// Combines the weighted pixels at every choice of one tap for each axis. `pixels` is
// [images, spatial axes..., channels]. `image` and the taps broadcast to one shape, and the result
// has the channels behind that.
Value Blend(const Value& pixels, const Value& image, const std::vector<Neighbours>& axes,
            const Operator& combine = ops::kAdd);

}  // namespace octavo
