// Convolution, depthwise convolution and fully connected: one family, since each is a grouped
// convolution with its own filter layout.
//
//   inputs   data, filter, and optionally a bias of one value per output channel
//   float    y = clamp(bias + sum(x * w))
//   integer  y = to_code(rescale(bias + sum((x - zx) * (w - zw)), multipliers[channel]))
//     or     y = clamp(float(bias + sum((x - zx) * (w - zw))) * (sx * sw[channel])), in float32
//   rows     y = clamp(ScaleRowSum(sum((x - zx[row]) * (w - zw)))), with a float bias: row_scales.h
//
// Padding adds nothing. The filter may be computed, and may have a zero point. Float data may have
// a quantized filter, and integer data an output of another width. An int32 output takes the sums
// as they are, for the operators of dynamic.h.

#pragma once

#include <cstdint>

#include "runtime/ops/common.h"
#include "runtime/ops/window.h"

namespace octavo::ops {

extern const Family kWeightedSumFamily;

// The operands of every operator that has weights. The last two are for those of dynamic.h.
enum LayerInput : uint8_t { kData, kFilter, kBias, kDataRangeInput, kFilterRangeInput };

constexpr QuantizationRule LayerRule(int8_t weight_axis) {
  return {OutputRange::kMeasured, kFilter, weight_axis, kBias};
}

// Filter [outputs, height, width, inputs per group].
inline constexpr Operator kConv{"conv",
                                &kWeightedSumFamily,
                                LayerRule(/*weight_axis=*/0),
                                {.convolves = true, .fuses_activation = true}};
// Filter [1, height, width, inputs * multiplier].
inline constexpr Operator kDepthwiseConv{"depthwise_conv",
                                         &kWeightedSumFamily,
                                         LayerRule(/*weight_axis=*/3),
                                         {.convolves = true, .fuses_activation = true}};
// Filter [outputs, depth]. The input is read as rows of `depth`; the output is [rows, outputs].
// With "keep_dims" the input's last axis must be `depth`, and the others stay as they are.
inline constexpr Operator kFullyConnected{"fully_connected",
                                          &kWeightedSumFamily,
                                          LayerRule(/*weight_axis=*/0),
                                          {.fuses_activation = true}};

// True has lowering round the ratio of the scales to float32, as TensorFlow Lite's recurrent
// operators do.
inline constexpr Attribute<bool> kFloatRatio{"float_ratio", AttributeRole::kOptional};
// True selects RescaleWide in place of Rescale, for int16 data.
inline constexpr Attribute<bool> kWideRounding{"wide_rounding", AttributeRole::kLowered};

// A node of the family as a grouped convolution. Fully connected is an image of [rows, 1] pixels.
struct Convolution {
  int32_t batch = 1;
  Window window;
  int32_t input_channels = 0;
  int32_t output_channels = 0;
  int32_t groups = 1;
  // Steps in the filter, whose inputs within a group are adjacent.
  int32_t output_step = 0;
  int32_t tap_step = 0;

  constexpr int32_t group_inputs() const { return input_channels / groups; }
  constexpr int32_t group_outputs() const { return output_channels / groups; }
  constexpr int32_t taps() const { return window.rows.taps * window.columns.taps; }
  // The number of products in one output.
  constexpr int32_t depth() const { return taps() * group_inputs(); }
  constexpr int32_t FilterIndex(int32_t output, int32_t row, int32_t column, int32_t input) const {
    return output * output_step + (row * window.columns.taps + column) * tap_step + input;
  }
};

// For a node that passed CheckNode.
Convolution ReadConvolution(const NodeView& node);

// Fills in all but the window, for a filter of [outputs, height, width, inputs per group].
Status DescribeGroups(const Shape& input, const Shape& filter, Convolution& convolution);

// Whether a layer computes on integers, and takes its sums straight to float.
inline bool HasFloatSums(const NodeView& node) {
  return node.op().rule.bias != QuantizationRule::kNone &&
         Is<DataType::kFloat32>(node.output(0).type) && node.input(0).is_quantized();
}

// The types, scales and lowered attributes of any operator whose rule has weights.
Status CheckWeightedOperands(const NodeView& node);

}  // namespace octavo::ops
