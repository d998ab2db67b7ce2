// Depthwise convolution. Padding counts as the zero point, which the channel's offset takes out.

#pragma once

#include "kernels/cuda/kernels/epilogue.h"

namespace octavo::cuda {

OCTAVO_DEVICE void Compute(const Depthwise& kernel, int32_t index) {
  const ops::Convolution& shape = kernel.shape;
  const auto& [rows, columns] = shape.window;
  const auto [place, channel] = kernel.channels.Divide(index);
  const Pixel pixel = kernel.raster[place];
  const int32_t input = kernel.multiplier.Quotient(channel);
  const Channel own = kernel.output.channels[channel];
  const int32_t padding = DataZeroPoint(kernel.output, index, kernel.data_zero_point);
  int64_t sum = 0;
  OCTAVO_ROLLED
  for (int32_t row = 0; row < rows.taps; ++row) {
    const int32_t y = rows.Position(pixel.y, row);
    OCTAVO_ROLLED
    for (int32_t column = 0; column < columns.taps; ++column) {
      const int32_t x = columns.Position(pixel.x, column);
      int32_t code = padding;
      if (rows.Inside(y) && columns.Inside(x)) {
        const int32_t source = (pixel.image * rows.input + y) * columns.input + x;
        code = Load(kernel.data, source * shape.input_channels + input);
      }
      sum += int64_t{code} *
             (Load(kernel.weights, shape.FilterIndex(channel, row, column, 0)) - own.zero_point);
    }
  }
  StoreSum(kernel.output, channel, own, index, sum);
}

// Four channels of int8. Neighbouring taps of a row are transposed so that each channel's lie in
// one word, and then one dp4a takes them all.
class FourChannels {
 public:
  OCTAVO_DEVICE FourChannels(const ByteDepthwise& kernel, int32_t index) : kernel_(kernel) {
    const auto [place, word] = kernel.words.Divide(index);
    word_ = word;
    pixel_ = kernel.raster[place];
    OCTAVO_UNROLL
    for (int i = 0; i < 4; ++i) channels_[i] = kernel.output.channels[4 * word + i];
  }

  OCTAVO_DEVICE const Pixel& pixel() const { return pixel_; }
  OCTAVO_DEVICE Chunk Weights(int32_t group) const {
    return kernel_.weights[group * kernel_.words.value() + word_];
  }

  // Up to four taps from `first` on, in row y of the input. Any beyond the window meet zeros.
  template <int kTaps>
  OCTAVO_DEVICE Chunk Taps(uint32_t y, int32_t first) const {
    const auto& [rows, columns] = kernel_.window;
    // Unsigned, as only those inside the image have to come out right.
    const uint32_t line = (pixel_.image * rows.input + y) * columns.input;
    uint32_t words[4] = {};
    OCTAVO_UNROLL
    for (int i = 0; i < kTaps; ++i) {
      const uint32_t x = columns.Position(pixel_.x, first) + uint32_t{1} * i * columns.dilation;
      const bool inside =
          y < static_cast<uint32_t>(rows.input) && x < static_cast<uint32_t>(columns.input);
      words[i] =
          inside ? kernel_.data[(line + x) * kernel_.words.value() + word_] : kernel_.padding;
    }
    const uint32_t low = PickBytes(words[0], words[1], 0x5140);
    const uint32_t high = PickBytes(words[0], words[1], 0x7362);
    if constexpr (kTaps == 3) {
      return {{PickBytes(low, words[2], 0x410), PickBytes(low, words[2], 0x532),
               PickBytes(high, words[2], 0x610), PickBytes(high, words[2], 0x732)}};
    }
    const uint32_t next_low = PickBytes(words[2], words[3], 0x5140);
    const uint32_t next_high = PickBytes(words[2], words[3], 0x7362);
    return {{PickBytes(low, next_low, 0x5410), PickBytes(low, next_low, 0x7632),
             PickBytes(high, next_high, 0x5410), PickBytes(high, next_high, 0x7632)}};
  }

  OCTAVO_DEVICE void Start(int32_t (&sums)[4]) const {
    OCTAVO_UNROLL
    for (int i = 0; i < 4; ++i) sums[i] = channels_[i].offset;
  }
  static OCTAVO_DEVICE void Add(const Chunk& taps, const Chunk& weights, int32_t (&sums)[4]) {
    OCTAVO_UNROLL
    for (int i = 0; i < 4; ++i) sums[i] = Dot4(taps.words[i], weights.words[i], sums[i]);
  }
  OCTAVO_DEVICE void Finish(int32_t y, const int32_t (&sums)[4]) const {
    const auto& [rows, columns] = kernel_.window;
    const ByteOutput& output = kernel_.output;
    const int32_t place = (pixel_.image * rows.output + y) * columns.output + pixel_.x;
    StoreThroughTail(output.tail, output.results, 4 * (place * kernel_.words.value() + word_),
                     ToBytes(sums, channels_, output.zero_point));
  }

 private:
  const ByteDepthwise& kernel_;
  int32_t word_;
  Pixel pixel_;
  FoldedChannel channels_[4];
};

OCTAVO_DEVICE void Compute(const ByteDepthwise& kernel, int32_t index) {
  const auto& [rows, columns] = kernel.window;
  const FourChannels own(kernel, index);
  int32_t sums[4];
  own.Start(sums);
  int32_t group = 0;
  OCTAVO_ROLLED
  for (int32_t row = 0; row < rows.taps; ++row) {
    OCTAVO_ROLLED
    for (int32_t first = 0; first < columns.taps; first += 4)
      own.Add(own.Taps<4>(rows.Position(own.pixel().y, row), first), own.Weights(group++), sums);
  }
  own.Finish(own.pixel().y, sums);
}

// Each row of the input is loaded and transposed once for the whole strip.
template <int kStride>
OCTAVO_DEVICE void Compute(const DepthwiseStrip<kStride>& kernel, int32_t index) {
  constexpr int kPixels = DepthwiseStrip<kStride>::kPixels;
  constexpr int kRows = (kPixels - 1) * kStride + 3;
  const FourChannels own(kernel, index);
  const int32_t top = own.pixel().y * kPixels;
  const Chunk weights[] = {own.Weights(0), own.Weights(1), own.Weights(2)};
  Chunk taps[kRows];
  OCTAVO_UNROLL
  for (uint32_t i = 0; i < kRows; ++i)
    taps[i] = own.Taps<3>(kernel.window.rows.Position(top, 0) + i, 0);
  OCTAVO_UNROLL
  for (int i = 0; i < kPixels; ++i) {
    int32_t sums[4];
    own.Start(sums);
    OCTAVO_UNROLL
    for (int row = 0; row < 3; ++row) own.Add(taps[i * kStride + row], weights[row], sums);
    if (i < kernel.window.rows.output - top) own.Finish(top + i, sums);
  }
}

}  // namespace octavo::cuda
