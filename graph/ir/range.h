// An interval of real values.

#pragma once

#include <algorithm>

namespace octavo {

struct Range {
  float min = 0;
  float max = 0;

  bool Contains(const Range& other) const { return min <= other.min && other.max <= max; }
  bool operator==(const Range&) const = default;
};

inline Range Union(const Range& a, const Range& b) {
  return {std::min(a.min, b.min), std::max(a.max, b.max)};
}

// The one clamp that equals clamping to `first` and then to `second`, even if they are disjoint.
inline Range ComposeClamps(const Range& first, const Range& second) {
  return {std::clamp(first.min, second.min, second.max),
          std::clamp(first.max, second.min, second.max)};
}

}  // namespace octavo
