// How much each row of a transformer's activations counts in a least-squares fit.
//
// A few tokens are hundreds of times as large as the rest. A layer norm takes them back to the same
// size, so their errors matter no more than any other's. Unweighted, they would be all that is
// fitted.

#pragma once

#include <Eigen/Core>

#include <algorithm>
#include <vector>

namespace octavo {

inline float Median(const Eigen::ArrayXf& values) {
  std::vector<float> sorted(values.begin(), values.end());
  const auto middle = sorted.begin() + std::ssize(sorted) / 2;
  std::ranges::nth_element(sorted, middle);
  return *middle;
}

// `largest` for a decoder. Its first token has a huge norm and all others attend to it, so it must
// count for more than an ordinary outlier.
inline constexpr float kLargestToken = 4;

inline constexpr float kLargestRow = 1.5F;
// For a layer that a norm reads, where the error of a small row counts as much as a large one's.
inline constexpr float kLargestBeforeNorm = 0.25F;

// A factor of at most 1 for each row, which brings its norm down to `largest` times the median.
inline Eigen::ArrayXf RowWeights(const Eigen::ArrayXf& norms, float largest = kLargestRow) {
  const float limit = largest * Median(norms);
  if (!(limit > 0)) return Eigen::ArrayXf::Ones(norms.size());
  return (limit / norms).min(1.0F);
}

}  // namespace octavo
