#include "kernels/cpu/reference/sum_arithmetic.h"

#include "kernels/cpu/reference/dynamic.h"

namespace octavo::reference {

void ScalarEpilogue::Channel::Store(size_t index, Sum sum) const {
  if (Is<DataType::kInt32>(output_type)) {
    reinterpret_cast<int32_t*>(results)[index] = SaturateToInt32(sum);
    return;
  }
  if (Is<DataType::kFloat32>(output_type)) {
    reinterpret_cast<float*>(results)[index] = clamp.Apply(static_cast<float>(sum + bias) * scale);
    return;
  }
  const int32_t code = codes.ToCode(wide_rounding ? RescaleWide(sum + bias, multiplier)
                                                  : RescaleLong(sum + bias, multiplier));
  if (Is<DataType::kInt16>(output_type)) {
    reinterpret_cast<int16_t*>(results)[index] = static_cast<int16_t>(code);
  } else {
    results[index] = static_cast<std::byte>(code);
  }
}

ScalarEpilogue::ScalarEpilogue(const NodeView& node)
    : bias_(node.input(node.op().rule.bias)),
      output_(node.output(0)),
      weights_(node.input(node.op().rule.weights).quantization),
      data_range_(node.input(ops::kDataRangeInput)),
      weight_range_(node.input(ops::kFilterRangeInput)),
      multipliers_(node),
      codes_(ops::ReadOutputCodes(node)),
      data_zero_point_(node.input(0).zero_point()),
      wide_bias_(node.input(node.op().rule.bias).type == DataType::kInt64),
      wide_rounding_(node.get(ops::kWideRounding)),
      output_type_(node.output(0).type) {
  if (!ops::HasFloatSums(node)) return;
  data_scale_ = node.input(0).quantization.scale();
  clamp_ = ops::ReadClamp(node);
}

ScalarEpilogue::Channel ScalarEpilogue::ForChannel(const Frame& frame, int32_t channel) const {
  constexpr Sum kLimit = Sum{1} << 61;  // Far into saturation, with room for the products.
  Sum bias = 0;
  if (bias_.present()) {
    bias = wide_bias_ ? Clamp(frame.Read<int64_t>(bias_)[channel], -kLimit, kLimit)
                      : frame.Read<int32_t>(bias_)[channel];
  }
  return {.bias = bias,
          .data_zero_point = data_zero_point_ + ZeroCode(frame, data_range_),
          .weight_zero_point = weights_.zero_point(channel) + ZeroCode(frame, weight_range_),
          .multiplier = multipliers_.size() == 0 ? Multiplier() : multipliers_[channel],
          .wide_rounding = wide_rounding_,
          .output_type = output_type_,
          .codes = codes_,
          .results = frame.Write<std::byte>(output_),
          .scale = Is<DataType::kFloat32>(output_type_) ? data_scale_ * weights_.scale(channel) : 0,
          .clamp = clamp_};
}

}  // namespace octavo::reference
