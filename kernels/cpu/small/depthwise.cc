// Depthwise convolution: four int8 channels at a time where each input has one output, and
// otherwise one by one.

#include "kernels/cpu/small/small.h"
#include "kernels/cpu/small/sums.h"

namespace octavo::small {
namespace {

// Those of a window that fall inside the image are listed in scratch, once for all channels.
struct Tap {
  int32_t data;
  int32_t weight;
};

// There is at least one tap. It is a function of its own so that all of the registers are its.
[[gnu::noinline]] void SumFour(const int8_t* data, const int8_t* weights, const Tap* tap,
                               const Tap* end, Pair offset, int32_t* sums) {
  int32_t sum0 = 0;
  int32_t sum1 = 0;
  int32_t sum2 = 0;
  int32_t sum3 = 0;
  do {
    const Quad codes = LoadQuad(data + tap->data);
    const Quad factors = LoadQuad(weights + tap->weight);
    const Pair even[] = {AddEven(offset, codes), Even(factors)};
    AddFirst(sum0, even[0], even[1]);
    AddSecond(sum2, even[0], even[1]);
    const Pair odd[] = {AddOdd(offset, codes), Odd(factors)};
    AddFirst(sum1, odd[0], odd[1]);
    AddSecond(sum3, odd[0], odd[1]);
  } while (++tap != end);
  sums[0] = sum0;
  sums[1] = sum1;
  sums[2] = sum2;
  sums[3] = sum3;
}

template <typename Code>
struct DepthwiseCall {
  Layer layer;

  // Gives the end of the list.
  Tap* ListTaps(int32_t y, int32_t x, Tap* taps) const {
    const auto& [rows, columns] = layer.shape.window;
    for (int32_t row = 0; row < rows.taps; ++row) {
      const int32_t input_y = rows.Position(y, row);
      for (int32_t column = 0; column < columns.taps; ++column) {
        const int32_t input_x = columns.Position(x, column);
        if (!rows.Inside(input_y) || !columns.Inside(input_x)) continue;
        *taps++ = {(input_y * columns.input + input_x) * layer.shape.input_channels,
                   layer.shape.FilterIndex(0, row, column, 0)};
      }
    }
    return taps;
  }

  void RunPixel(const Code* image, const Tap* taps, const Tap* end, Code* results) const {
    const int32_t channels = layer.shape.output_channels;
    const int32_t multiplier = layer.shape.group_outputs();
    int32_t channel = 0;
    if constexpr (sizeof(Code) == 1) {
      const Pair offset = Twice(-layer.input_zero_point);
      const int32_t in_fours = multiplier == 1 && taps != end ? channels & ~3 : 0;
      while (channel < in_fours) {
        int32_t sums[4];
        SumFour(image + channel, layer.weights + channel, taps, end, offset, sums);
        for (const int32_t sum : sums) {
          results[channel] = layer.Epilogue(sum, channel);
          ++channel;
        }
      }
    }
    for (; channel < channels; ++channel) {
      const Code* plane = image + channel / multiplier;
      Sum<Code> sum = 0;
      for (const Tap* tap = taps; tap != end; ++tap) {
        sum += (plane[tap->data] - layer.input_zero_point) * layer.weights[tap->weight + channel];
      }
      results[channel] = layer.Epilogue(sum, channel);
    }
  }

  void Run(const Frame& frame) const {
    const ops::Convolution& shape = layer.shape;
    const auto& [rows, columns] = shape.window;
    auto* taps = reinterpret_cast<Tap*>(frame.scratch);
    Code* results = layer.Results<Code>(frame);
    for (int32_t line = 0; line < shape.batch * rows.output; ++line) {
      const Code* image = frame.Read<Code>(layer.input) +
                          line / rows.output * rows.input * columns.input * shape.input_channels;
      for (int32_t x = 0; x < columns.output; ++x, results += shape.output_channels) {
        RunPixel(image, taps, ListTaps(line % rows.output, x, taps), results);
      }
    }
  }
};

}  // namespace

bool PrepareDepthwise(PrepareContext& context) {
  const NodeView& node = context.node();
  if (&node.op() != &ops::kDepthwiseConv || !IsSupported(node)) return false;
  context.RequestScratch(uint64_t{sizeof(Tap)} * ops::ReadConvolution(node).taps());
  return BindLayer<DepthwiseCall>(context);
}

}  // namespace octavo::small
