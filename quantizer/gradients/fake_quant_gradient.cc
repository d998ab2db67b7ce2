#include "quantizer/gradients/fake_quant_gradient.h"

#include <Eigen/Core>

namespace octavo::training {

void AddFakeQuantGradients(std::span<const float> input, std::span<const float> incoming,
                           const ops::AxisSplit& channels, std::span<const ops::NudgedRange> ranges,
                           const FakeQuantGradients& gradients) {
  using Values = Eigen::Map<const Eigen::ArrayXf>;
  for (int32_t run = 0; run < channels.outer * channels.extent; ++run) {
    const int32_t first = run * channels.inner;
    const int32_t channel = run % channels.extent;
    const ops::NudgedRange& range = ranges[channel];
    const Values x(&input[first], channels.inner);
    const Values g(&incoming[first], channels.inner);
    if (!gradients.input.empty()) {
      Eigen::Map<Eigen::ArrayXf>(&gradients.input[first], channels.inner) +=
          (x >= range.min && x <= range.max).select(g, 0.0F);
    }
    if (!gradients.lows.empty()) gradients.lows[channel] += (x < range.min).select(g, 0.0F).sum();
    if (!gradients.highs.empty()) gradients.highs[channel] += (x > range.max).select(g, 0.0F).sum();
  }
}

}  // namespace octavo::training
