#include "runtime/ops/weighted_sum.h"

#include "kernels/cpu/reference/reference.h"
#include "kernels/cpu/reference/sum_arithmetic.h"

namespace octavo::reference {
namespace {

template <typename Arithmetic>
struct WeightedSumCall {
  using Data = typename Arithmetic::Data;
  using Weight = typename Arithmetic::Weight;
  using Channel = typename Arithmetic::Channel;

  Operand input;
  Operand filter;
  ops::Convolution shape;
  Arithmetic arithmetic;

  // `image` points at the first input channel of the output channel's group.
  auto SumAt(const Data* image, const Weight* weights, const Channel& channel,
             int32_t output_channel, int32_t y, int32_t x, size_t index) const {
    const auto& [rows, columns] = shape.window;
    const int32_t depth = shape.group_inputs();
    typename Arithmetic::Sum sum = channel.Start(index);
    for (int32_t row = 0; row < rows.taps; ++row) {
      const int32_t input_y = rows.Position(y, row);
      for (int32_t column = 0; column < columns.taps; ++column) {
        const int32_t input_x = columns.Position(x, column);
        if (!rows.Inside(input_y) || !columns.Inside(input_x)) continue;
        const Data* pixel = image + (input_y * columns.input + input_x) * shape.input_channels;
        const size_t first = shape.FilterIndex(output_channel, row, column, 0);
        for (int32_t i = 0; i < depth; ++i) {
          sum = channel.Add(sum, pixel[i], LoadElement(weights, first + i));
        }
      }
    }
    return sum;
  }

  void Run(const Frame& frame) const {
    const auto& [rows, columns] = shape.window;
    const Weight* weights = frame.Read<Weight>(filter);
    for (int32_t output_channel = 0; output_channel < shape.output_channels; ++output_channel) {
      const Channel channel = arithmetic.ForChannel(frame, output_channel);
      const Data* group =
          frame.Read<Data>(input) + output_channel / shape.group_outputs() * shape.group_inputs();
      size_t index = output_channel;
      for (int32_t n = 0; n < shape.batch; ++n) {
        const Data* image = group + n * rows.input * columns.input * shape.input_channels;
        for (int32_t y = 0; y < rows.output; ++y) {
          for (int32_t x = 0; x < columns.output; ++x, index += shape.output_channels) {
            channel.Store(index, SumAt(image, weights, channel, output_channel, y, x, index));
          }
        }
      }
    }
  }
};

// A fully connected layer whose weights have two-level scales.
template <typename Weight>
struct TwoLevelCall {
  Operand input;
  Operand filter;
  QuantizationView scales;
  ops::RowLayout layout;
  RowScaledSum<Weight> arithmetic;

  void Run(const Frame& frame) const {
    const Weight* weights = frame.Read<Weight>(filter);
    const size_t channels = scales.scales.size();
    const size_t depth = layout.length;
    for (size_t c = 0; c < channels; ++c) {
      const auto channel = arithmetic.ForChannel(frame, static_cast<int32_t>(c));
      for (size_t row = 0; row < static_cast<size_t>(layout.rows); ++row) {
        const int8_t* data = frame.Read<int8_t>(input) + row * depth;
        auto sum = channel.Start(row * channels + c);
        for (size_t start = 0; start < depth; start += scales.block) {
          const int32_t factor = scales.factors[(c * depth + start) / scales.block];
          for (size_t k = start; k < start + scales.block; ++k)
            sum = channel.Add(sum, data[k], factor * LoadElement(weights, c * depth + k));
        }
        channel.Store(row * channels + c, sum);
      }
    }
  }
};

template <typename Weight>
bool BindTwoLevel(PrepareContext& context) {
  const NodeView& node = context.node();
  const TensorView filter = node.input(ops::kFilter);
  return context.Bind(TwoLevelCall<Weight>{node.input(0), filter, filter.quantization,
                                           ops::RowLayout(node.input(0)),
                                           RowScaledSum<Weight>(node)});
}

}  // namespace

bool PrepareWeightedSum(PrepareContext& context) {
  const NodeView& node = context.node();
  if (kBuildsFineScales && node.input(ops::kFilter).quantization.two_level()) {
    return Is<DataType::kInt4>(node.input(ops::kFilter).type) ? BindTwoLevel<PackedInt4>(context)
                                                              : BindTwoLevel<int8_t>(context);
  }
  return VisitSumArithmetic(node, [&](const auto& arithmetic) {
    using Arithmetic = std::decay_t<decltype(arithmetic)>;
    return context.Bind(WeightedSumCall<Arithmetic>{node.input(0), node.input(ops::kFilter),
                                                    ops::ReadConvolution(node), arithmetic});
  });
}

}  // namespace octavo::reference
