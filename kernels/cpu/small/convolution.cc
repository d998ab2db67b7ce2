// Convolution and fully connected, two pixels by two output channels at a time.
//
// The windows of the two pixels, a and b, are first copied to scratch as 16-bit numbers less the
// zero point. They take the order in which Even and Odd take four weights apart:
//
//   a0 a2 a1 a3 b0 b2 b1 b3   a4 a6 a5 a7 b4 b6 b5 b7   ...

#include <algorithm>
#include <cstring>

#include "kernels/cpu/small/small.h"
#include "kernels/cpu/small/sums.h"

namespace octavo::small {
namespace {

OCTAVO_INLINE int32_t SlotOf(int32_t i) { return (i & ~3) * 2 + (i & 1) * 2 + (i >> 1 & 1); }

// Puts `count` codes at positions `first` and on of one pixel's window.
template <typename Code>
OCTAVO_INLINE void Widen(const Code* codes, int32_t zero_point, int32_t first, int32_t count,
                         int16_t* window) {
  int32_t i = 0;
  if constexpr (sizeof(Code) == 1) {
    const Pair offset = Twice(-zero_point);
    for (; first % 4 == 0 && i + 4 <= count; i += 4) {
      const Quad quad = LoadQuad(codes + i);
      StorePair(AddEven(offset, quad), window + 2 * (first + i));
      StorePair(AddOdd(offset, quad), window + 2 * (first + i) + 2);
    }
  }
  for (; i < count; ++i) window[SlotOf(first + i)] = static_cast<int16_t>(codes[i] - zero_point);
}

// sums[2 * pixel + row]. It is a function of its own so that all of the registers are its.
[[gnu::noinline]] void MultiplyBlock(const int16_t* windows, const int8_t* first_row,
                                     const int8_t* second_row, int32_t depth, int32_t* sums) {
  int32_t a_first = 0;
  int32_t a_second = 0;
  int32_t b_first = 0;
  int32_t b_second = 0;
  const int8_t* end = first_row + (depth & ~3);
#ifdef OCTAVO_CORTEX_DSP
  // The loop needs 13 registers. Left to itself, GCC 12 spills, and takes 26 instructions for 20.
  Pair first, second, first_even, second_even, data;
  if (first_row != end) {
    asm("1: ldr %[first], [%[first_row]], #4\n"
        "ldr %[second], [%[second_row]], #4\n"
        "sxtb16 %[first_even], %[first]\n"
        "sxtb16 %[second_even], %[second]\n"
        "sxtb16 %[first], %[first], ror #8\n"
        "sxtb16 %[second], %[second], ror #8\n"
        "ldr %[data], [%[windows]], #4\n"
        "smlad %[a_first], %[data], %[first_even], %[a_first]\n"
        "smlad %[a_second], %[data], %[second_even], %[a_second]\n"
        "ldr %[data], [%[windows]], #4\n"
        "smlad %[a_first], %[data], %[first], %[a_first]\n"
        "smlad %[a_second], %[data], %[second], %[a_second]\n"
        "ldr %[data], [%[windows]], #4\n"
        "smlad %[b_first], %[data], %[first_even], %[b_first]\n"
        "smlad %[b_second], %[data], %[second_even], %[b_second]\n"
        "ldr %[data], [%[windows]], #4\n"
        "smlad %[b_first], %[data], %[first], %[b_first]\n"
        "smlad %[b_second], %[data], %[second], %[b_second]\n"
        "cmp %[first_row], %[end]\n"
        "bne 1b"
        : [a_first] "+&r"(a_first), [a_second] "+&r"(a_second), [b_first] "+&r"(b_first),
          [b_second] "+&r"(b_second), [windows] "+&r"(windows), [first_row] "+&r"(first_row),
          [second_row] "+&r"(second_row), [first] "=&r"(first), [second] "=&r"(second),
          [first_even] "=&r"(first_even), [second_even] "=&r"(second_even), [data] "=&r"(data)
        : [end] "r"(end)
        : "cc", "memory");
  }
#else
  for (; first_row != end; first_row += 4, second_row += 4, windows += 8) {
    const auto add = [&](int32_t& sum, const int16_t* window, const int8_t* row) {
      sum += window[0] * row[0] + window[2] * row[1] + window[1] * row[2] + window[3] * row[3];
    };
    add(a_first, windows, first_row);
    add(a_second, windows, second_row);
    add(b_first, windows + 4, first_row);
    add(b_second, windows + 4, second_row);
  }
#endif
  for (int32_t i = 0; i < (depth & 3); ++i) {
    const int16_t* a = windows + SlotOf(i);
    a_first += a[0] * first_row[i];
    a_second += a[0] * second_row[i];
    b_first += a[4] * first_row[i];
    b_second += a[4] * second_row[i];
  }
  sums[0] = a_first;
  sums[1] = a_second;
  sums[2] = b_first;
  sums[3] = b_second;
}

void Multiply(const int16_t* windows, const int8_t* first_row, const int8_t* second_row,
              int32_t depth, int64_t* sums) {
  constexpr int32_t kChunk = 508;  // So many products of 16 by 8 bits fit 32.
  std::fill_n(sums, 4, 0);
  for (int32_t i = 0; i < depth; i += kChunk) {
    int32_t part[4];
    MultiplyBlock(windows + 2 * i, first_row + i, second_row + i, std::min(kChunk, depth - i),
                  part);
    for (int k = 0; k < 4; ++k) sums[k] += part[k];
  }
}

template <typename Code>
struct ConvolutionCall {
  Layer layer;

  void Gather(const Code* images, int32_t pixel, int16_t* window) const {
    const ops::Convolution& shape = layer.shape;
    const auto& [rows, columns] = shape.window;
    const int32_t line = pixel / columns.output;
    const Code* image =
        images + line / rows.output * rows.input * columns.input * shape.input_channels;
    const int32_t top = rows.Position(line % rows.output, 0);
    const int32_t left = columns.Position(pixel % columns.output, 0);
    // A row of taps that are neighbours in the image is copied in one piece.
    const bool whole = shape.groups == 1 && columns.dilation == 1 && left >= 0 &&
                       left + columns.taps <= columns.input;
    const int32_t pieces = whole ? 1 : columns.taps;
    const int32_t inputs = shape.group_inputs() * (whole ? columns.taps : 1);
    int32_t first = 0;
    for (int32_t row = 0; row < rows.taps; ++row) {
      for (int32_t column = 0; column < pieces; ++column, first += inputs) {
        const int32_t y = top + row * rows.dilation;
        const int32_t x = left + column * columns.dilation;
        if (y >= 0 && y < rows.input && x >= 0 && x < columns.input) {
          Widen(image + (y * columns.input + x) * shape.input_channels, layer.input_zero_point,
                first, inputs, window);
        } else {
          for (int32_t i = first; i < first + inputs; ++i) window[SlotOf(i)] = 0;
        }
      }
    }
  }

  // Where pixels or channels run out, the last one is computed twice.
  void Run(const Frame& frame) const {
    const Layer local = layer;  // The results cannot alias this copy.
    const ops::Convolution& shape = local.shape;
    const int32_t pixels = shape.batch * shape.window.rows.output * shape.window.columns.output;
    const int32_t depth = shape.depth();
    auto* windows = reinterpret_cast<int16_t*>(frame.scratch);
    for (int32_t group = 0; group < shape.groups; ++group) {
      const Code* images = frame.Read<Code>(local.input) + group * shape.group_inputs();
      const int32_t end = (group + 1) * shape.group_outputs();
      for (int32_t pixel = 0; pixel < pixels; pixel += 2) {
        const int32_t other = std::min(pixel + 1, pixels - 1);
        Gather(images, pixel, windows);
        Gather(images, other, windows + 4);
        Code* a = local.Results<Code>(frame) + pixel * shape.output_channels;
        Code* b = local.Results<Code>(frame) + other * shape.output_channels;
        for (int32_t first = group * shape.group_outputs(); first < end; first += 2) {
          const int32_t second = first + 1 < end ? first + 1 : first;
          const int8_t* rows[] = {local.weights + first * depth, local.weights + second * depth};
          Sum<Code> sums[4];
          if constexpr (sizeof(Code) == 1) {
            MultiplyBlock(windows, rows[0], rows[1], depth, sums);
          } else {
            Multiply(windows, rows[0], rows[1], depth, sums);
          }
          for (int32_t channel = first; channel <= second; ++channel) {
            const Sum<Code>* own = sums + (channel - first);
            if constexpr (sizeof(Code) == 1) {
              const Layer::Channel parameters = local.ChannelAt(channel);
              a[channel] = local.Epilogue(own[0], parameters);
              b[channel] = local.Epilogue(own[2], parameters);
            } else {
              a[channel] = local.Epilogue(own[0], channel);
              b[channel] = local.Epilogue(own[2], channel);
            }
          }
        }
      }
    }
  }
};

// One row of int8. Each weight is used once, so widening the data beforehand would gain little
// and cost scratch.
struct VectorCall {
  Layer layer;

  void Run(const Frame& frame) const {
    const int32_t depth = layer.shape.input_channels;
    const int32_t channels = layer.shape.output_channels;
    const int8_t* data = frame.Read<int8_t>(layer.input);
    const Pair offset = Twice(-layer.input_zero_point);
    for (int32_t first = 0; first < channels; first += 2) {
      const int32_t second = std::min(first + 1, channels - 1);
      const int8_t* rows[] = {layer.weights + first * depth, layer.weights + second * depth};
      int32_t sums[] = {0, 0};
      int32_t i = 0;
      for (; i < (depth & ~3); i += 4) {
        const Quad codes = LoadQuad(data + i);
        const Pair even = AddEven(offset, codes);
        const Pair odd = AddOdd(offset, codes);
        const Quad weights[] = {LoadQuad(rows[0] + i), LoadQuad(rows[1] + i)};
        AddBoth(sums[0], even, Even(weights[0]));
        AddBoth(sums[0], odd, Odd(weights[0]));
        AddBoth(sums[1], even, Even(weights[1]));
        AddBoth(sums[1], odd, Odd(weights[1]));
      }
      for (; i < depth; ++i) {
        sums[0] += (data[i] - layer.input_zero_point) * rows[0][i];
        sums[1] += (data[i] - layer.input_zero_point) * rows[1][i];
      }
      layer.Results<int8_t>(frame)[first] = layer.Epilogue(sums[0], first);
      layer.Results<int8_t>(frame)[second] = layer.Epilogue(sums[1], second);
    }
  }
};

}  // namespace

bool PrepareConvolution(PrepareContext& context) {
  const NodeView& node = context.node();
  if (&node.op() == &ops::kDepthwiseConv || !IsSupported(node)) return false;
  const ops::Convolution shape = ops::ReadConvolution(node);
  if (&node.op() == &ops::kFullyConnected && shape.window.rows.output == 1 &&
      Is<DataType::kInt8>(node.input(0).type)) {
    return context.Bind(VectorCall{Layer(node)});
  }
  context.RequestScratch(2 * sizeof(int16_t) * AlignUp(shape.depth(), 4));
  return BindLayer<ConvolutionCall>(context);
}

}  // namespace octavo::small
