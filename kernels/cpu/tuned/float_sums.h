// The epilogue of a layer whose integer sums go straight to float. The microkernels store raw sums,
// which this converts where they lie.

#pragma once

#include <optional>

#include "kernels/cpu/tuned/layer.h"

namespace octavo::tuned {

class FloatSums {
 public:
  // It does nothing for a layer of another kind, and is empty if it cannot do this one.
  static std::optional<FloatSums> For(PrepareContext& context, const Layer& layer,
                                      const LayerValues& values);

  void Convert(std::byte* output) const;

 private:
  // A double holds a sum and its bias exactly, so it rounds just once.
  const double* biases_ = nullptr;
  const float* scales_ = nullptr;
  int32_t channels_ = 0;
  int32_t elements_ = 0;
  ops::RealRange clamp_ = {};
};

}  // namespace octavo::tuned
