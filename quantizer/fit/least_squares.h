// Fits rounded weights to a layer's real inputs.

#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/tensor.h"

namespace octavo {

// One group of a layer, as a linear map from rows of `depth` values to `outputs`.
class LinearFit {
 public:
  struct Sums {
    double rows = 0;
    std::vector<double> found;
    std::vector<double> errors;
    std::vector<float> gram;   // [depth, depth], of the found rows.
    std::vector<float> cross;  // [outputs, depth], of each output's inherited error with them.
  };

  // `weights` is [outputs, depth]. Without `correlations` only the bias can be corrected.
  LinearFit(std::vector<float> weights, int32_t outputs, bool correlations);

  // Rows as the quantized model gives them, and the same rows in the float model. Those of one
  // sample all go to the same half, 0 or 1.
  void Add(size_t half, std::span<const float> found, std::span<const float> exact);

  // First moves the weights to make up for the error in their inputs, as far as each half of the
  // samples bears out the other. Then rounds them one input at a time, passing each rounding error
  // on to the weights of correlated inputs that are still free. The result is real values on the
  // grid of each output's scale.
  std::vector<float> RoundWithCompensation(std::span<const float> scales, CodeRange codes) const;

  // What to add to each bias, so that with `rounded` weights the mean result is the float model's.
  std::vector<float> BiasShifts(std::span<const float> rounded) const;

 private:
  std::vector<float> weights_;
  int64_t outputs_;
  int64_t depth_;
  std::vector<float> origin_;  // Near the mean, so that float sums lose nothing to a large offset.
  std::array<Sums, 2> halves_;
};

}  // namespace octavo
