// Convolution: the windows of a few pixels are gathered, and then meet every row of the filter.

#include "kernels/cpu/small/layer.h"

namespace octavo::small {
namespace {

// Steps through the windows of the output's pixels, without multiplying or dividing.
class Cursor {
 public:
  OCTAVO_INLINE explicit Cursor(const ops::Window& window)
      : top(-window.rows.padding), left(-window.columns.padding) {}

  OCTAVO_INLINE void Advance(const ops::Window& window) {
    left += window.columns.stride;
    if (++x_ < window.columns.output) return;
    x_ = 0;
    left = -window.columns.padding;
    top += window.rows.stride;
    if (++y_ < window.rows.output) return;
    y_ = 0;
    top = -window.rows.padding;
    line += window.rows.input;
  }

  int32_t top;  // Where the window starts in its image.
  int32_t left;
  int32_t line = 0;  // The image's first, among those of the batch.

 private:
  int32_t y_ = 0;
  int32_t x_ = 0;
};

// Any window, tap by tap. `images` points at the first of `inputs` channels.
template <typename Code>
[[gnu::noinline, gnu::flatten]] void GatherTaps(const ConvolutionCall& call, const Code* images,
                                                int32_t inputs, const Cursor& at, int32_t pixel,
                                                Windows<Code>& windows) {
  const auto& [rows, columns] = call.window;
  const int32_t pad = call.layer.input_zero_point;
  // Taps that are neighbours in the image are copied in one piece.
  const bool adjacent = inputs == call.input_channels && columns.dilation == 1;
  int32_t first = 0;
  for (int32_t row = 0; row < rows.taps; ++row) {
    const int32_t y = at.top + row * rows.dilation;
    for (int32_t column = 0, taps = 0; column < columns.taps; column += taps) {
      const int32_t x = at.left + column * columns.dilation;
      taps = columns.taps - column;
      if (rows.Inside(y) && columns.Inside(x)) {
        taps = adjacent ? std::min(taps, columns.input - x) : 1;
        const int32_t index = (at.line + y) * columns.input + x;
        windows.Put(pixel, first, images + index * call.input_channels, taps * inputs);
      } else {
        if (rows.Inside(y) && x < 0) taps = adjacent ? std::min(taps, -x) : 1;
        windows.Fill(pixel, first, pad, taps * inputs);
      }
      first += taps * inputs;
    }
  }
}

// Gathers windows, and is quick for those that lie inside the image as one piece in each row.
template <typename Code>
class Gatherer {
 public:
  OCTAVO_INLINE Gatherer(const ConvolutionCall& call, int32_t inputs)
      : call_(call), inputs_(inputs) {
    const auto& [rows, columns] = call.window;
    const bool in_pieces =
        columns.taps == 1 || (inputs == call.input_channels && columns.dilation == 1);
    tops_ =
        in_pieces ? static_cast<uint32_t>(std::max<int32_t>(rows.input - rows.span() + 1, 0)) : 0;
    lefts_ = static_cast<uint32_t>(std::max<int32_t>(columns.input - columns.taps + 1, 0));
    piece_ = inputs * columns.taps;
    row_step_ =
        rows.taps == 1 || tops_ == 0 ? 0 : rows.dilation * columns.input * call.input_channels;
    pointwise_ = call.IsPointwise();
  }

  OCTAVO_INLINE void Gather(const Code* images, const Cursor& at, int32_t pixel,
                            Windows<Code>& windows) const {
    if (static_cast<uint32_t>(at.top) >= tops_ || static_cast<uint32_t>(at.left) >= lefts_)
      return GatherTaps(call_, images, inputs_, at, pixel, windows);
    const Code* codes =
        images + ((at.line + at.top) * call_.window.columns.input + at.left) * call_.input_channels;
    if (pointwise_) return windows.Borrow(pixel, codes, piece_);
    windows.PutRows(pixel, codes, piece_, call_.window.rows.taps, row_step_);
  }

 private:
  const ConvolutionCall& call_;
  int32_t inputs_;
  uint32_t tops_;  // How many places such a window can start at.
  uint32_t lefts_;
  int32_t piece_;
  int32_t row_step_;
  bool pointwise_;
};

template <typename Code, bool kMixed>
[[gnu::flatten]] void Convolve(const ConvolutionCall& call, const CallMemory& memory) {
  constexpr int32_t kPixels = Windows<Code>::kPixels;
  static_assert(kPixels <= kPixelsAtOnce);
  const Layer& layer = call.layer;
  const Product& product = layer.product;
  const auto& [rows, columns] = call.window;
  // The converter pads rows of weights only where there is one group.
  const int32_t inputs = std::min(call.input_channels, product.depth / (rows.taps * columns.taps));
  const int32_t outputs = layer.channels / (call.input_channels / inputs);
  const int32_t pixels = call.batch * rows.output * columns.output;
  const Gatherer<Code> gatherer(call, inputs);
  std::byte* unpacked = memory.scratch + static_cast<size_t>(WindowBytes(product.depth));
  Windows<Code> windows(memory.scratch, product.depth, product.offset);
  const Code* data = memory.Read<Code>(layer.input);
  Cursor next(call.window);
  for (int32_t pixel = 0; pixel < pixels; pixel += kPixels) {
    const int32_t present = std::min(kPixels, pixels - pixel);
    const Cursor start = next;
    const Code* images = data;
    for (int32_t first = 0; first < layer.channels; images += inputs) {
      if (first > 0) next = start;
      for (int32_t i = 0; i < kPixels; ++i) {  // Where pixels run out, the last is repeated.
        gatherer.Gather(images, next, i, windows);
        if (pixel + i + 1 < pixels) next.Advance(call.window);
      }
      for (const int32_t end = first + outputs; first < end;) {
        const int32_t count = std::min(kChunk, end - first);
        Sum<Code> sums[kPixels * kChunk];
        product.SumRows<Code, kMixed, kPixels>(
            memory, unpacked, first, count, sums,
            [&](const Rows& some, int32_t* to)
                __attribute__((always_inline)) { windows.Multiply(some, to); });
        layer.Store<kMixed>(memory, sums, first, count, pixel * layer.channels, present);
        first += count;
      }
    }
  }
  layer.Finish<kMixed>(memory, pixels * layer.channels);
}

}  // namespace

bool ConvolutionCall::Describe(const NodeView& node, ConvolutionCall& call) {
  return &node.op() != &ops::kDepthwiseConv && WindowLayer::Describe(node, call);
}

bool ConvolutionCall::IsPointwise() const {
  const auto stays_inside = [](const ops::WindowAxis& axis) {
    return axis.taps == 1 && axis.padding == 0 && axis.Position(axis.output - 1, 0) < axis.input;
  };
  return stays_inside(window.rows) && stays_inside(window.columns);
}

void ConvolutionCall::RunInt8(const CallMemory& memory) const {
  Convolve<int8_t, false>(*this, memory);
}

void ConvolutionCall::Run(const CallMemory& memory) const {
  if (Is<DataType::kInt16>(layer.input_type)) return Convolve<int16_t, true>(*this, memory);
  Convolve<int8_t, true>(*this, memory);
}

}  // namespace octavo::small
