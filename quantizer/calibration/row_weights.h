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

// A factor of at most 1 for each row, from the rows' norms.
inline Eigen::ArrayXf RowWeights(const Eigen::ArrayXf& norms) {
  constexpr float kLargestOrdinary = 1.5F;  // Over the median.
  std::vector<float> sorted(norms.begin(), norms.end());
  const auto middle = sorted.begin() + std::ssize(sorted) / 2;
  std::ranges::nth_element(sorted, middle);
  const float limit = kLargestOrdinary * *middle;
  if (!(limit > 0)) return Eigen::ArrayXf::Ones(norms.size());
  return (limit / norms).min(1.0F);
}

}  // namespace octavo
