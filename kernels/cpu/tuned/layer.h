// A weighted sum as the tuned drivers see it, and the arithmetic that they choose for it.

#pragma once

#include <optional>
#include <utility>

#include "kernels/cpu/reference/sum_arithmetic.h"
#include "kernels/cpu/tuned/microkernels.h"

namespace octavo::tuned {

// Weight (output, row, column, input) is element first + each index times its step.
struct FilterLayout {
  DataType type = DataType::kInt8;
  int32_t first = 0;
  int32_t output_step = 0;
  int32_t row_step = 0;
  int32_t column_step = 0;
  int32_t input_step = 1;
  int32_t part_outputs = 0;  // If not 0, the filter is several tensors of this many outputs each.
};

// Pixel (image, row, column) of the output starts at element first + each index times its step.
struct OutputLayout {
  int32_t first;
  int32_t column_step;
  int32_t row_step;
  int32_t image_step;
};

// What is known only once the operands are: at prepare for constants, and else in each run.
struct LayerValues {
  const std::byte* filter = nullptr;
  const std::byte* bias = nullptr;
  int32_t filter_zero_shift = 0;  // Added to the filter's zero points.
  std::array<const std::byte*, 4> parts =
      {};  // In place of `filter`: see FilterLayout::part_outputs.
};

struct Layer {
  // The types, scales and bounds of a node that passed CheckWeightedOperands. The caller sets
  // `shape` and `filter`.
  static Layer Of(const NodeView& node);
  // Sets both for a filter as convolutions store it.
  void SetConvolution(const ops::Convolution& convolution);

  bool is_float() const { return input_type == DataType::kFloat32; }
  bool is_depthwise() const {
    return shape.groups > 1 && shape.group_inputs() == 1 && shape.group_outputs() == 1;
  }
  int32_t FilterZero(const LayerValues& values, int32_t channel) const {
    return filter_scales.zero_point(channel) + values.filter_zero_shift;
  }
  // The values whose `filter` holds the channel's weights, and where those start in it.
  std::pair<LayerValues, int32_t> FilterOf(LayerValues values, int32_t channel) const;
  // Whether each integer weight less its zero point fits a signed byte.
  bool has_centred_filter() const;
  // Whether it has 4-bit weights, and so many that they should stay 4 bits when packed.
  bool keeps_nibbles() const;
  // The most that the products of one output can add up to, either way.
  int64_t Reach() const;
  // The same, from the weights themselves. They must be centred, constant and laid out by
  // SetConvolution, and the data 8 bits.
  int64_t Reach(const LayerValues& values) const;
  int64_t IntegerBias(const LayerValues& values, int32_t channel) const;
  // Copies integer weights that are `step` apart as signed bytes.
  void CopyBytes(const LayerValues& values, int32_t first, int32_t step, int32_t count,
                 std::byte* to) const;

  ops::Convolution shape;
  FilterLayout filter;
  int32_t row_spread = 1;  // For a transposed convolution: its strides.
  int32_t column_spread = 1;
  std::optional<OutputLayout> scattered = {};  // For a GemmPlan that writes only some pixels.
  uint8_t open_axes = 0;                       // Those of its input.

  DataType input_type = DataType::kInt8;
  DataType output_type = DataType::kInt8;
  DataType bias_type = DataType::kInt32;
  int32_t input_zero_point = 0;
  QuantizationView filter_scales;
  bool filter_range = false;  // The filter's zero point is found at run time.
  ops::Multipliers multipliers;
  bool wide_rounding = false;
  OutputCodes codes;
  ops::RealRange clamp = {};
};

// Which microkernel a layer is for.
enum class Form : uint8_t { kMatrix, kDepthwise, kRow, kWinograd };

// What a PackKey of these kernels stands for.
enum class Packed : uint8_t {
  kArithmetic,
  kDepthwise,
  kGemm,
  kRow,
  kSliding,
  kWinograd,
  kGateConstants,
  kGateFits
};

// How a layer is computed.
struct Arithmetic {
  // Empty if the layer is better left to another back end. `values` has the bias, if it is
  // constant.
  static std::optional<Arithmetic> Choose(const Layer& layer, const Microkernels& kernels,
                                          Form form, const LayerValues& values, bool constant_bias);

  int staged_bytes() const { return 4 / ValuesPerWord(word); }
  // Sets how values are converted, for data whose zero point is `zero_point`.
  void Apply(int32_t zero_point, Conversion& conversion, OutputStage& run_stage) const;

  // The zero that packed weights are relative to: not 0 only if `pixel_terms`.
  int32_t PackedZero(const Layer& layer, const LayerValues& values) const;
  // Copies weights that are `step` apart as values of `word`, and gives their sum above their zero.
  int32_t CopyWeights(const Layer& layer, const LayerValues& values, int32_t channel, int32_t first,
                      int32_t step, int32_t count, std::byte* to) const;
  // Writes one lane of a vector's constants.
  void SetConstants(const Layer& layer, const LayerValues& values, int32_t channel,
                    int32_t weight_sum, int lanes, int lane, std::byte* constants) const;

  Word word = Word::kFloat;
  Epilogue epilogue = Epilogue::kFloat;
  bool scalar_epilogue = false;  // The microkernel gives raw sums, which ScalarEpilogue completes.
  bool pixel_terms =
      false;  // Bytes of weights have a zero point, which costs a sum over each window.
  uint8_t flip = 0;
  int32_t zero_shift = 0;        // From the data's zero point to its staged one.
  int32_t early_zero_point = 0;  // The output's, if kOffset adds it in place of `stage`.
  OutputStage stage = {};
  bool small_sums = false;  // Form::kWinograd: the sums are within the SumLimit of large patches.
};

// The most products of int16 data and 8-bit weights that 32 bits are sure to hold.
inline constexpr int32_t kWideProductsPerSpill = 504;

// What the epilogue of one vector of results costs, in multiply-accumulate instructions.
inline constexpr int kEpilogueCost = 6;

// More scratch than this for one task is unreasonable.
inline constexpr int64_t kLargestStrip = 1 << 28;

// Pairs of weights that take more than this would not stay in cache between runs. Where they fit
// signed bytes and serve enough pixels, they are kept so until their block's turn comes.
inline constexpr size_t kMaxWidenedBytes = 128 << 10;

// How many tasks are worth sharing work of about this many cycles among.
int TaskCount(int64_t cycles, int threads);

constexpr int64_t DivideUp(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

}  // namespace octavo::tuned
