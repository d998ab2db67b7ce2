// The arithmetic of a weighted sum, apart from the loops that walk it: one for float data, one for
// integers and one for rows with their own scales, each for every type of weights.

#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "runtime/arithmetic.h"
#include "runtime/backend.h"
#include "runtime/ops/row_scales.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo::reference {

// A strict node starts from its bias and takes one fused multiply-add for each weight in turn, as
// vector kernels do.
template <typename WeightCode, bool kFused>
class FloatSum {
 public:
  using Data = float;
  using Weight = WeightCode;
  using Sum = float;

  // All that one output channel needs.
  struct Channel {
    Sum bias;
    float weight_scale;
    float weight_zero_point;
    ops::RealRange clamp;
    float* results;

    Sum Start(size_t /*index*/) const { return kFused ? bias : 0; }
    Sum Add(Sum sum, float data, float weight) const {
      if constexpr (std::is_floating_point_v<Weight>) {
        return kFused ? std::fma(data, weight, sum) : sum + data * weight;
      } else {
        const float steps = weight - weight_zero_point;
        return kFused ? std::fma(data, steps * weight_scale, sum) : sum + data * steps;
      }
    }
    void Store(size_t index, Sum sum) const {
      results[index] = clamp.Apply(kFused ? sum : sum * weight_scale + bias);
    }
  };

  explicit FloatSum(const NodeView& node)
      : bias_(node.input(node.op().rule.bias)),
        output_(node.output(0)),
        weights_(node.input(node.op().rule.weights).quantization),
        clamp_(ops::ReadClamp(node)) {}

  Channel ForChannel(const Frame& frame, int32_t channel) const {
    return {bias_.present() ? frame.Read<float>(bias_)[channel] : 0,
            weights_.empty() ? 1 : weights_.scale(channel),
            static_cast<float>(weights_.zero_point(channel)), clamp_, frame.Write<float>(output_)};
  }

 private:
  Operand bias_;
  Operand output_;
  QuantizationView weights_;
  ops::RealRange clamp_;
};

// What follows the products of an integer sum, whatever their types.
class ScalarEpilogue {
 public:
  using Sum = int64_t;  // No tensor is large enough to overflow it.

  struct Channel {
    Sum bias;
    int32_t data_zero_point;
    int32_t weight_zero_point;
    Multiplier multiplier;
    bool wide_rounding;
    DataType output_type;
    OutputCodes codes;
    std::byte* results;
    float scale;  // These two are for float sums.
    ops::RealRange clamp;

    static Sum Start(size_t /*index*/) { return 0; }
    Sum Add(Sum sum, int32_t data, int32_t weight) const {
      return sum + Sum{data - data_zero_point} * (weight - weight_zero_point);
    }
    void Store(size_t index, Sum sum) const;
  };

  explicit ScalarEpilogue(const NodeView& node);
  Channel ForChannel(const Frame& frame, int32_t channel) const;

 private:
  Operand bias_;
  Operand output_;
  QuantizationView weights_;
  Operand data_range_;
  Operand weight_range_;
  ops::Multipliers multipliers_;
  OutputCodes codes_;
  int32_t data_zero_point_;
  bool wide_bias_;
  bool wide_rounding_;
  DataType output_type_;
  float data_scale_ = 0;
  ops::RealRange clamp_ = {};
};

template <typename DataCode, typename WeightCode>
struct IntegerSum : ScalarEpilogue {
  using Data = DataCode;
  using Weight = WeightCode;
  using ScalarEpilogue::ScalarEpilogue;
};

// For data with a scale for each row.
template <typename WeightCode>
class RowScaledSum {
 public:
  using Data = int8_t;
  using Weight = WeightCode;
  struct Sum {
    ops::RowScale row;
    int64_t total;
  };

  struct Channel {
    const ops::RowScale* rows;
    size_t row_results;
    float bias;
    float weight_scale;
    int32_t weight_zero_point;
    ops::RealRange clamp;
    float* results;

    Sum Start(size_t index) const { return {rows[index / row_results], 0}; }
    Sum Add(Sum sum, int32_t data, int32_t weight) const {
      sum.total += int64_t{data - sum.row.zero_code()} * (weight - weight_zero_point);
      return sum;
    }
    void Store(size_t index, Sum sum) const {
      results[index] = clamp.Apply(
          ops::ScaleRowSum(static_cast<float>(sum.total), sum.row.scale, weight_scale, bias));
    }
  };

  explicit RowScaledSum(const NodeView& node)
      : input_(node.input(0)),
        bias_(node.input(ops::kBias)),
        output_(node.output(0)),
        layout_(node.input(0)),
        row_results_(node.output(0).elements() / layout_.rows),
        weights_(node.input(ops::kFilter).quantization),
        clamp_(ops::ReadClamp(node)) {}

  Channel ForChannel(const Frame& frame, int32_t channel) const {
    return {layout_.ScalesOf(frame.Read<int8_t>(input_)),
            row_results_,
            bias_.present() ? frame.Read<float>(bias_)[channel] : 0,
            weights_.scale(channel),
            weights_.zero_point(channel),
            clamp_,
            frame.Write<float>(output_)};
  }

 private:
  Operand input_;
  Operand bias_;
  Operand output_;
  ops::RowLayout layout_;
  size_t row_results_;
  QuantizationView weights_;
  ops::RealRange clamp_;
};

// Calls `function` with the arithmetic for a node that passed CheckWeightedOperands.
template <typename Function>
bool VisitSumArithmetic(const NodeView& node, const Function& function) {
  const DataType data = node.input(0).type;
  const DataType weights = node.input(node.op().rule.weights).type;
  if (kBuildsFineScales && node.input(0).quantization.per_row()) {
    return Is<DataType::kInt4>(weights) ? function(RowScaledSum<PackedInt4>(node))
                                        : function(RowScaledSum<int8_t>(node));
  }
  const auto with = [&](auto data_tag, auto weight_tag) {
    using Data = decltype(data_tag);
    using Weight = decltype(weight_tag);
    if constexpr (std::is_floating_point_v<Data>) {
      return node.get(kStrict) ? function(FloatSum<Weight, true>(node))
                               : function(FloatSum<Weight, false>(node));
    } else {
      return function(IntegerSum<Data, Weight>(node));
    }
  };
  const auto with_data = [&](auto value) {
    if (Is<DataType::kInt4>(weights)) return with(value, PackedInt4{});
    return Is<DataType::kInt8>(weights) ? with(value, int8_t{}) : with(value, value);
  };
  if (Is<DataType::kUInt8>(data)) return with(uint8_t{}, uint8_t{});
  if (Is<DataType::kFloat32>(data)) return with_data(float{});
  return Is<DataType::kInt16>(data) ? with_data(int16_t{}) : with_data(int8_t{});
}

}  // namespace octavo::reference
