// A detector's box, for non-maximum suppression.

#pragma once

#include <algorithm>

namespace octavo::reference {

struct Box {
  float top;
  float left;
  float bottom;
  float right;

  float area() const { return (bottom - top) * (right - left); }

  // The area that they share, over that which they cover.
  float Overlap(const Box& other) const {
    const float shared = std::max(std::min(bottom, other.bottom) - std::max(top, other.top), 0.0F) *
                         std::max(std::min(right, other.right) - std::max(left, other.left), 0.0F);
    return shared > 0 ? shared / (area() + other.area() - shared) : 0;
  }
};

}  // namespace octavo::reference
