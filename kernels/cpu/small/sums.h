// What the small kernels share: the nodes that they take, and how a sum becomes a code.

#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/cpu/small/pairs.h"
#include "runtime/backend.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo::small {

// Whether the weights are constant, symmetric int8, and the data is int8 in and out with sums that
// fit 32 bits, or symmetric int16 in and out.
bool IsSupported(const NodeView& node);

// int16 data takes 64-bit sums.
template <typename Code>
using Sum = std::conditional_t<sizeof(Code) == 1, int32_t, int64_t>;

// A node for which IsSupported holds. It is kept small, since each node has one in RAM.
struct Layer {
  explicit Layer(const NodeView& node);

  // The bits of codes.Finish(Rescale(sum + bias)), in 32-bit steps.
  OCTAVO_INLINE int8_t Finish(int32_t sum, int32_t channel) const {
    if (bias != nullptr) sum += static_cast<const int32_t*>(bias)[channel];
    const int32_t* multiplier = multipliers + channel * multiplier_step;
    const int32_t shift = -multiplier[1];
    if (shift < 0) return FinishAmplified(sum, channel);
    // The sum is never INT32_MIN, so this cannot saturate.
    const auto product = static_cast<int32_t>((int64_t{sum} * multiplier[0] + (1 << 30)) >> 31);
    const auto mask = static_cast<int32_t>((uint32_t{1} << shift) - 1);
    const int32_t half = (mask >> 1) - (product >> 31);
    const int32_t value = (product >> shift) + ((product & mask) > half ? 1 : 0);
    return static_cast<int8_t>((value < low ? low : (value > high ? high : value)) +
                               output_zero_point);
  }
  int16_t Finish(int64_t sum, int32_t channel) const;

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
  Multiplier MultiplierOf(int32_t channel) const;
  int8_t FinishAmplified(int32_t sum, int32_t channel) const;
};

// Binds Call<int8_t> or Call<int16_t>, each an aggregate of a Layer.
template <template <typename> typename Call>
bool BindLayer(PrepareContext& context) {
  const NodeView& node = context.node();
  if (Is<DataType::kInt16>(node.input(0).type)) return context.Bind(Call<int16_t>{Layer(node)});
  return Is<DataType::kInt8>(node.input(0).type) && context.Bind(Call<int8_t>{Layer(node)});
}

}  // namespace octavo::small
