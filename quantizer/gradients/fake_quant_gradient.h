// The gradients of fake quantization, by the straight-through rule.

#pragma once

#include <span>

#include "runtime/ops/fake_quant.h"

namespace octavo::training {

// Each is added to, and may be empty if it is not wanted.
struct FakeQuantGradients {
  std::span<float> input;  // The incoming gradient where the input is inside the nudged range.
  std::span<float> lows;   // For each channel, its sum where the input is below,
  std::span<float> highs;  // and above.
};

// `ranges` has one for each channel.
void AddFakeQuantGradients(std::span<const float> input, std::span<const float> incoming,
                           const ops::AxisSplit& channels, std::span<const ops::NudgedRange> ranges,
                           const FakeQuantGradients& gradients);

}  // namespace octavo::training
