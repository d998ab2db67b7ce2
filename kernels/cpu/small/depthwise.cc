// Depthwise convolution: four int8 channels at a time where each input has one output, and
// otherwise one by one.

#include "kernels/cpu/small/small.h"
#include "kernels/cpu/small/sums.h"

namespace octavo::small {
namespace {

// The taps of one axis that fall inside the input.
struct Taps {
  Taps(const ops::WindowAxis& axis, int32_t at) : count(axis.taps) {
    while (count > 0 && !axis.Inside(axis.Position(at, count - 1))) --count;
    for (; count > 0 && !axis.Inside(axis.Position(at, first)); ++first) --count;
    position = count == 0 ? 0 : axis.Position(at, first);
  }

  int32_t first = 0;
  int32_t count;
  int32_t position;  // That the first reads.
};

// One window, as steps in elements.
struct Steps {
  int32_t rows;
  int32_t columns;
  int32_t data_row;
  int32_t data_column;
  int32_t weight_row;
  int32_t weight_column;
};

// It is a function of its own so that all of the registers are its.
[[gnu::noinline]] void SumFour(const int8_t* data, const int8_t* weights, const Steps& steps,
                               Pair offset, int32_t* sums) {
  int32_t sum0 = 0;
  int32_t sum1 = 0;
  int32_t sum2 = 0;
  int32_t sum3 = 0;
  for (int32_t row = 0; row < steps.rows; ++row) {
    int32_t at = row * steps.data_row;
    int32_t weight_at = row * steps.weight_row;
    int32_t left = steps.columns;
    do {
      const Quad codes = LoadQuad(data + at);
      const Quad factors = LoadQuad(weights + weight_at);
      const Pair even[] = {AddEven(offset, codes), Even(factors)};
      AddFirst(sum0, even[0], even[1]);
      AddSecond(sum2, even[0], even[1]);
      const Pair odd[] = {AddOdd(offset, codes), Odd(factors)};
      AddFirst(sum1, odd[0], odd[1]);
      AddSecond(sum3, odd[0], odd[1]);
      at += steps.data_column;
      weight_at += steps.weight_column;
    } while (--left != 0);
  }
  sums[0] = sum0;
  sums[1] = sum1;
  sums[2] = sum2;
  sums[3] = sum3;
}

template <typename Code>
struct DepthwiseCall {
  Layer layer;

  void RunPixel(const Code* data, const int8_t* weights, const Steps& steps, Code* results) const {
    const int32_t channels = layer.shape.output_channels;
    const int32_t multiplier = layer.shape.group_outputs();
    int32_t channel = 0;
    if constexpr (sizeof(Code) == 1) {
      const Pair offset = Twice(-layer.input_zero_point);
      for (; multiplier == 1 && channel + 4 <= channels; channel += 4) {
        int32_t sums[4];
        SumFour(data + channel, weights + channel, steps, offset, sums);
        for (int i = 0; i < 4; ++i) results[channel + i] = layer.Finish(sums[i], channel + i);
      }
    }
    for (; channel < channels; ++channel) {
      Sum<Code> sum = 0;
      for (int32_t row = 0; row < steps.rows; ++row) {
        const Code* codes = data + channel / multiplier + row * steps.data_row;
        const int8_t* factors = weights + channel + row * steps.weight_row;
        for (int32_t i = 0; i < steps.columns; ++i) {
          sum += (codes[i * steps.data_column] - layer.input_zero_point) *
                 factors[i * steps.weight_column];
        }
      }
      results[channel] = layer.Finish(sum, channel);
    }
  }

  void Run(const Frame& frame) const {
    const ops::Convolution& shape = layer.shape;
    const auto& [rows, columns] = shape.window;
    const int32_t line = columns.input * shape.input_channels;
    Code* results = layer.Results<Code>(frame);
    for (int32_t y = 0; y < shape.batch * rows.output; ++y) {
      const Code* image = frame.Read<Code>(layer.input) + y / rows.output * rows.input * line;
      const Taps down(rows, y % rows.output);
      for (int32_t x = 0; x < columns.output; ++x, results += shape.output_channels) {
        const Taps across(columns, x);
        const bool empty = down.count == 0 || across.count == 0;
        // A step that is never taken could overflow, as a dilation may exceed the image.
        const Steps steps{empty ? 0 : down.count,
                          across.count,
                          down.count > 1 ? rows.dilation * line : 0,
                          across.count > 1 ? columns.dilation * shape.input_channels : 0,
                          columns.taps * shape.output_channels,
                          shape.output_channels};
        RunPixel(image + down.position * line + across.position * shape.input_channels,
                 layer.weights + (empty ? 0 : shape.FilterIndex(0, down.first, across.first, 0)),
                 steps, results);
      }
    }
  }
};

}  // namespace

bool PrepareDepthwise(PrepareContext& context) {
  return &context.node().op() == &ops::kDepthwiseConv && IsSupported(context.node()) &&
         BindLayer<DepthwiseCall>(context);
}

}  // namespace octavo::small
