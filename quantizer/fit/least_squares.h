// Fits rounded weights to a layer's real inputs.

#pragma once

#include <array>

#include "quantizer/fit/products.h"
#include "runtime/arithmetic.h"

namespace octavo {

// One group of a layer, as a linear map from windows of `depth` values to `outputs`. Matrices of
// weights are [depth, outputs].
class LinearFit {
 public:
  // Windows come in two halves, from different samples, so that each can check the other.
  LinearFit(Matrix weights, const std::array<int64_t, 2>& counts, Products& products);

  // Windows as the quantized model gives them, and the same in the float model, each a column. All
  // of the first half come first.
  void Add(const Eigen::Ref<const Matrix>& found, const Eigen::Ref<const Matrix>& exact);

  // Once all are in, if large windows should count no more than ordinary ones: see RowWeights.
  void EvenOutWindows(float largest);

  // First moves the weights to make up for the error in their inputs, as far as each half bears out
  // the other. Then rounds them one input at a time, passing each rounding error on to the weights
  // of correlated inputs that are still free. The result is real values on the grid of each
  // output's scale, which it may change if `free_scales`. Call it once, after all windows are in.
  Matrix RoundWithCompensation(Eigen::ArrayXf& scales, bool free_scales, CodeRange codes);

  // What to add to each bias, so that with `rounded` weights the mean result is the float model's.
  Eigen::VectorXd BiasShifts(const Matrix& rounded) const;

 private:
  Matrix weights_;
  std::array<int64_t, 2> counts_;
  Products& products_;
  int64_t added_ = 0;
  Matrix windows_;                 // [depth, count]
  Matrix errors_;                  // [count, outputs]: what each window's results lack.
  Eigen::ArrayXf window_weights_;  // Empty if they count alike.
  // These are weighted by the squares of those.
  double count_ = 0;
  Eigen::VectorXd window_sums_;
  Eigen::VectorXd error_sums_;
};

}  // namespace octavo
