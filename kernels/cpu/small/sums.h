// What the small kernels share: the nodes that they take, and how a sum becomes a code.

#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/cpu/small/pairs.h"
#include "runtime/backend.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo::small {

// Whether the weights are constant, symmetric int8, and the data is int8 in and out with sums that
// stay below 2^30, or symmetric int16 in and out.
bool IsSupported(const NodeView& node);

// int16 data takes 64-bit sums.
template <typename Code>
using Sum = std::conditional_t<sizeof(Code) == 1, int32_t, int64_t>;

// A node for which IsSupported holds. It is kept small, since each node has one in RAM.
struct Layer {
  explicit Layer(const NodeView& node);

  // What one output channel of int8 needs.
  struct Channel {
    int32_t bias;
    Multiplier multiplier;
  };
  OCTAVO_INLINE Channel ChannelAt(int32_t channel) const {
    const int32_t* pair = multipliers + channel * multiplier_step;
    return {bias == nullptr ? 0 : static_cast<const int32_t*>(bias)[channel], {pair[0], pair[1]}};
  }

  // The bits of codes.ToCode(Rescale(sum + bias)), in 32-bit steps. The sum is below 2^30, so it
  // can be doubled; and rounding by one last bit equals adding a half before the whole shift.
  OCTAVO_INLINE int8_t Epilogue(int32_t sum, const Channel& channel) const {
    sum += channel.bias;
    int32_t value = 0;
    if (channel.multiplier.shift < 0) [[likely]] {
      const int32_t product = RoundedHighHalf(2 * sum, channel.multiplier.fraction);
      value = (((product + (product >> 31)) >> ~channel.multiplier.shift) + 1) >> 1;
    } else {
      value = Amplify(sum, channel.multiplier.fraction, channel.multiplier.shift);
    }
    if (value < low) value = low;
    if (value > high) value = high;
    return static_cast<int8_t>(value + output_zero_point);
  }
  OCTAVO_INLINE int8_t Epilogue(int32_t sum, int32_t channel) const {
    return Epilogue(sum, ChannelAt(channel));
  }
  int16_t Epilogue(int64_t sum, int32_t channel) const;

  Operand input;
  TensorId output;
  ops::Convolution shape;
  const int8_t* weights;
  const void* bias;  // May be null.
  const int32_t* multipliers;
  int32_t low;  // The output's range, less its zero point.
  int32_t high;
  int16_t input_zero_point;
  int16_t output_zero_point;
  uint8_t multiplier_step;  // 0 if one serves every channel.
  bool wide_bias;
  bool wide_rounding;

  template <typename Code>
  Code* Results(const Frame& frame) const {
    return reinterpret_cast<Code*>(frame.arena + frame.offsets[Index(output)]);
  }

 private:
  [[gnu::const]] static int32_t Amplify(int32_t sum, int32_t fraction, int32_t shift);
};

// Binds Call<int8_t> or Call<int16_t>, each an aggregate of a Layer.
template <template <typename> typename Call>
bool BindLayer(PrepareContext& context) {
  const NodeView& node = context.node();
  if (Is<DataType::kInt16>(node.input(0).type)) return context.Bind(Call<int16_t>{Layer(node)});
  return Is<DataType::kInt8>(node.input(0).type) && context.Bind(Call<int8_t>{Layer(node)});
}

}  // namespace octavo::small
