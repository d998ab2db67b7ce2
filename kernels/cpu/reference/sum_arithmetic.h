// The arithmetic of a weighted sum, apart from the loops that walk it: one for float, and one for
// each combination of integer types.

#pragma once

#include <cstdint>

#include "runtime/arithmetic.h"
#include "runtime/backend.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo::reference {

class FloatSum {
 public:
  using Data = float;
  using Weight = float;
  using Sum = float;

  // All that one output channel needs.
  struct Channel {
    Sum bias;
    ops::RealRange clamp;

    static Sum Product(float data, float weight) { return data * weight; }
    float Finish(Sum sum) const { return clamp.Finish(sum + bias); }
  };

  explicit FloatSum(const NodeView& node)
      : bias_(node.input(node.op().rule.bias)), clamp_(ops::ReadClamp(node)) {}

  Channel ForChannel(const Frame& frame, int32_t channel) const {
    return {bias_.present() ? frame.Read<float>(bias_)[channel] : 0, clamp_};
  }

 private:
  Operand bias_;
  ops::RealRange clamp_;
};

template <typename DataCode, typename WeightCode>
class IntegerSum {
 public:
  using Data = DataCode;
  using Weight = WeightCode;
  using Sum = int64_t;  // No tensor is large enough to overflow it.

  struct Channel {
    Sum bias;
    int32_t data_zero_point;
    int32_t weight_zero_point;
    Multiplier multiplier;
    bool wide_rounding;
    OutputCodes codes;

    int32_t Product(int32_t data, int32_t weight) const {
      return (data - data_zero_point) * (weight - weight_zero_point);
    }
    Data Finish(Sum sum) const {
      return static_cast<Data>(
          codes.Finish(wide_rounding ? RescaleWide(sum + bias, multiplier)
                                     : Rescale(SaturateToInt32(sum + bias), multiplier)));
    }
  };

  explicit IntegerSum(const NodeView& node)
      : bias_(node.input(node.op().rule.bias)),
        weights_(node.input(node.op().rule.weights).quantization),
        multipliers_(node),
        codes_(ops::ReadOutputCodes(node)),
        data_zero_point_(node.input(0).zero_point()),
        wide_bias_(node.input(node.op().rule.bias).type == DataType::kInt64),
        wide_rounding_(node.integer(ops::kWideRounding.name) != 0) {}

  Channel ForChannel(const Frame& frame, int32_t channel) const {
    return {Bias(frame, channel),  data_zero_point_, weights_.zero_point(channel),
            multipliers_[channel], wide_rounding_,   codes_};
  }

 private:
  Sum Bias(const Frame& frame, int32_t channel) const {
    if (!bias_.present()) return 0;
    if (!wide_bias_) return frame.Read<int32_t>(bias_)[channel];
    constexpr Sum kLimit = Sum{1} << 62;  // Far into saturation, with room for the products.
    return Clamp(frame.Read<int64_t>(bias_)[channel], -kLimit, kLimit);
  }

  Operand bias_;
  QuantizationView weights_;
  ops::Multipliers multipliers_;
  OutputCodes codes_;
  int32_t data_zero_point_;
  bool wide_bias_;
  bool wide_rounding_;
};

// Calls `function` with the arithmetic for a node that passed CheckWeightedOperands.
template <typename Function>
bool VisitSumArithmetic(const NodeView& node, const Function& function) {
  const DataType data = node.input(0).type;
  const bool nibbles = node.input(node.op().rule.weights).type == DataType::kInt4;
  if (data == DataType::kFloat32) return function(FloatSum(node));
  if (data == DataType::kUInt8) return function(IntegerSum<uint8_t, uint8_t>(node));
  if (data == DataType::kInt8) {
    return nibbles ? function(IntegerSum<int8_t, PackedInt4>(node))
                   : function(IntegerSum<int8_t, int8_t>(node));
  }
  return nibbles ? function(IntegerSum<int16_t, PackedInt4>(node))
                 : function(IntegerSum<int16_t, int8_t>(node));
}

}  // namespace octavo::reference
