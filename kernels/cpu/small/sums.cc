#include "kernels/cpu/small/sums.h"

#include <algorithm>

namespace octavo::small {

bool IsSupported(const NodeView& node) {
  const TensorView input = node.input(0);
  const TensorView filter = node.input(ops::kFilter);
  const TensorView bias = node.input(ops::kBias);
  const bool wide = input.type == DataType::kInt16;
  if ((!wide && input.type != DataType::kInt8) || node.output(0).type != input.type ||
      filter.type != DataType::kInt8 || !filter.is_constant() ||
      (bias.present() && !bias.is_constant()) ||
      std::ranges::any_of(filter.quantization.zero_points,
                          [](int32_t code) { return code != 0; })) {
    return false;
  }
  if (wide) return input.zero_point() == 0;
  const int64_t room = INT32_MAX / 2 - int64_t{ops::ReadConvolution(node).depth()} * 255 * 128;
  const std::span biases(bias.values<int32_t>(), bias.data.size() / sizeof(int32_t));
  return room >= 0 && std::ranges::all_of(
                          biases, [&](int32_t value) { return value <= room && value >= -room; });
}

Layer::Layer(const NodeView& node)
    : input(node.input(0)),
      output(node.output(0).id),
      shape(ops::ReadConvolution(node)),
      weights(node.input(ops::kFilter).values<int8_t>()),
      bias(node.input(ops::kBias).data.data()),
      multipliers(node.get(ops::kMultipliers).data()),
      input_zero_point(static_cast<int16_t>(node.input(0).zero_point())),
      multiplier_step(ops::Multipliers(node).size() == 1 ? 0 : 2),
      wide_bias(node.input(ops::kBias).type == DataType::kInt64),
      wide_rounding(node.get(ops::kWideRounding)) {
  const OutputCodes codes = ops::ReadOutputCodes(node);
  low = codes.range.min - codes.zero_point;
  high = codes.range.max - codes.zero_point;
  output_zero_point = static_cast<int16_t>(codes.zero_point);
}

int32_t Layer::Amplify(int32_t sum, int32_t fraction, int32_t shift) {
  return Rescale(sum, {fraction, shift});
}

int16_t Layer::Epilogue(int64_t sum, int32_t channel) const {
  constexpr int64_t kLimit = int64_t{1} << 61;  // As in the reference.
  if (bias != nullptr) {
    sum += wide_bias ? Clamp(static_cast<const int64_t*>(bias)[channel], -kLimit, kLimit)
                     : static_cast<const int32_t*>(bias)[channel];
  }
  const int32_t* pair = multipliers + channel * multiplier_step;
  const Multiplier multiplier{pair[0], pair[1]};
  const int32_t value = wide_rounding ? RescaleWide(sum, multiplier) : RescaleLong(sum, multiplier);
  return static_cast<int16_t>(Clamp(value, low, high) + output_zero_point);
}

}  // namespace octavo::small
