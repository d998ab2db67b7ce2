// The spread of a tensor's values, gathered in one pass.
//
// Bins follow the bits of a float: 32 to an octave, over the 24 octaves below the largest
// magnitude, for each sign. Their edges do not depend on the data, so the result is the same in any
// order, histograms merge exactly, and one outlier costs the rest no resolution.

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/ir/range.h"

namespace octavo {

struct Histogram {
  static constexpr int kOctaves = 24;
  static constexpr int kMantissaBits = 5;
  static constexpr int kBinsPerSign = kOctaves << kMantissaBits;
  static constexpr size_t kMaxLevels = 256;

  struct Bin {
    double low;
    double high;
    double count;

    double center() const { return (low + high) / 2; }
  };

  // False, and nothing is added, if a value is not finite.
  bool Add(std::span<const float> values);
  void Merge(const Histogram& other);
  // Those that are not empty, rising, and cut to `range`. Zeros have a bin of no width.
  std::vector<Bin> Bins() const;

  Range range;                // Includes zero.
  int top_octave = kOctaves;  // The stored exponent of the highest bins.
  // Zero and whatever is too small for a bin, then the positive bins rising, then the negative.
  std::vector<double> counts = std::vector<double>(1 + 2 * kBinsPerSign);
  // Set this to follow the distinct values. It is dropped when they exceed kMaxLevels.
  std::optional<std::vector<float>> levels;

 private:
  void RaiseTop(int octave);
  void AddLevels(std::span<const float> values);
};

}  // namespace octavo
