// What the stored weights of an integer layer prove about it, given the ranges of its inputs.

#pragma once

#include <optional>

#include "graph/passes/channel_ranges.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo::passes {

// Whether RescaleLong never falls as its value rises. True of all that lowering derives.
inline bool IsMonotonic(Multiplier multiplier) {
  return multiplier.fraction == 0 || multiplier.fraction >= 1 << 30;
}

// A convolution or a fully connected node with constant weights and bias, from codes to codes or to
// float sums.
bool IsIntegerLayer(const Graph& graph, const Node& node);

// It refers to the graph and the node, which must not change while it lives.
class IntegerLayer {
 public:
  // What an output channel stores besides its weights.
  struct Epilogue {
    int64_t bias = 0;
    float weight_scale = 0;
    Multiplier multiplier = {};  // Zero for float sums.
  };

  IntegerLayer(const Graph& graph, const Node& node, const ChannelRanges& inputs);

  const ops::Convolution& shape() const { return shape_; }
  // That of its bias, or of one that it could gain without a change of rounding.
  DataType bias_type() const { return bias_type_; }
  Epilogue EpilogueOf(int32_t output) const;

  // Calls visit(input channel, weight less its zero point), in the order of taps and then inputs.
  void ForEachWeight(int32_t output, const auto& visit) const {
    const int32_t count = shape_.group_inputs();
    const int32_t first = output / shape_.group_outputs() * count;
    const int32_t zero_point = filter_.quantization.zero_point(output);
    const auto walk = [&](const auto* codes) {
      for (int32_t tap = 0; tap < shape_.taps(); ++tap) {
        const size_t start = shape_.FilterIndex(output, 0, tap, 0);
        for (int32_t i = 0; i < count; ++i)
          visit(first + i, LoadElement(codes, start + i) - zero_point);
      }
    };
    if (filter_.type == DataType::kInt4) return walk(filter_.values<PackedInt4>());
    VisitCodeType(filter_.type, [&]<typename Code>(Code) { walk(filter_.values<Code>()); });
  }

  // What each weight of an input channel is multiplied by: its codes less the zero point, and zero
  // too if a window may reach into the padding.
  CodeRange factors(int32_t input) const { return factors_[input]; }

  // For a layer that gives codes.
  ChannelRanges OutputRanges() const;

  // Whether the bias has room for the products of any of the inputs whose factor is constant.
  bool CanFold(int32_t output) const;

  // The epilogue with which zero weights give `code`, if there is one.
  std::optional<Epilogue> EpilogueFor(int32_t output, int32_t code) const;

 private:
  int32_t CodeOf(int64_t sum, Multiplier multiplier) const;
  std::optional<int64_t> BiasFor(int32_t code, Multiplier multiplier) const;

  ops::Convolution shape_;
  TensorView filter_;
  TensorView bias_;
  ops::Multipliers multipliers_;
  OutputCodes codes_;
  bool wide_rounding_ = false;
  DataType bias_type_ = DataType::kInt32;
  int64_t bias_limit_ = INT32_MAX;
  ChannelRanges factors_;
  std::optional<Epilogue> ordinary_;  // For a constant channel that has a scale of its own.
};

}  // namespace octavo::passes
