// Depthwise convolution. Padding counts as the zero point, which the channel's offset takes out.

#pragma once

#include "kernels/cuda/commands/depthwise.h"
#include "kernels/cuda/kernels/epilogue.h"
#include "kernels/cuda/kernels/groups.h"

namespace octavo::cuda {

OCTAVO_DEVICE void Compute(const Depthwise& kernel, int32_t index) {
  const ops::Convolution& shape = kernel.shape;
  const auto& [rows, columns] = shape.window;
  const auto [place, channel] = kernel.channels.Divide(index);
  const Pixel pixel = kernel.raster[place];
  const int32_t input = kernel.multiplier.Quotient(channel);
  const Channel own = kernel.output.channels[channel];
  const int32_t padding = DataZeroPoint(kernel.output.rows, index, kernel.data_zero_point);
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

// Up to four neighbouring taps of four channels, transposed so that each channel's lie side by
// side. One dp4a then takes all of a channel's bytes, or one dp2a two of its halves.
template <int kCodeBytes>
struct Taps;

template <>
struct Taps<1> {
  template <int kTaps>
  static OCTAVO_DEVICE Taps Of(const Packed<4> (&pixels)[kTaps]) {
    const uint32_t low = PickBytes(pixels[0].words[0], pixels[1].words[0], 0x5140);
    const uint32_t high = PickBytes(pixels[0].words[0], pixels[1].words[0], 0x7362);
    const uint32_t third = pixels[2].words[0];
    if constexpr (kTaps == 3) {
      return {{PickBytes(low, third, 0x410), PickBytes(low, third, 0x532),
               PickBytes(high, third, 0x610), PickBytes(high, third, 0x732)}};
    } else {
      const uint32_t next_low = PickBytes(third, pixels[3].words[0], 0x5140);
      const uint32_t next_high = PickBytes(third, pixels[3].words[0], 0x7362);
      return {{PickBytes(low, next_low, 0x5410), PickBytes(low, next_low, 0x7632),
               PickBytes(high, next_high, 0x5410), PickBytes(high, next_high, 0x7632)}};
    }
  }
  OCTAVO_DEVICE void AddTo(int32_t (&sums)[4], const Chunk& weights) const {
    OCTAVO_UNROLL
    for (int i = 0; i < 4; ++i) sums[i] = Dot4(words[i], weights.words[i], sums[i]);
  }

  uint32_t words[4];
};

template <>
struct Taps<2> {
  template <int kTaps>
  static OCTAVO_DEVICE Taps Of(const Packed<8> (&pixels)[kTaps]) {
    Taps taps;
    OCTAVO_UNROLL
    for (int i = 0; i < 4; ++i) {
      const auto pair = [&](int first, int second) {
        return PickBytes(pixels[first].words[i / 2], pixels[second].words[i / 2],
                         i % 2 == 0 ? 0x5410 : 0x7632);
      };
      taps.words[i][0] = pair(0, 1);
      taps.words[i][1] = kTaps == 3 && i % 2 == 0 ? pixels[2].words[i / 2] : pair(2, kTaps - 1);
    }
    return taps;
  }
  OCTAVO_DEVICE void AddTo(int32_t (&sums)[4], const Chunk& weights) const {
    OCTAVO_UNROLL
    for (int i = 0; i < 8; ++i)
      sums[i / 2] = Dot2(words[i / 2][i % 2], weights.words[i / 2], i % 2 == 1, sums[i / 2]);
  }

  uint32_t words[4][2];
};

// One thread's channels.
template <typename Output>
class FourChannels {
 public:
  static constexpr int kCodeBytes = sizeof(*Output::results);
  using Four = Packed<4 * kCodeBytes>;

  OCTAVO_DEVICE FourChannels(const DepthwisePixel<Output>& kernel, int32_t index)
      : kernel_(kernel) {
    const auto [place, four] = kernel.fours.Divide(index);
    four_ = four;
    pixel_ = kernel.raster[place];
  }

  OCTAVO_DEVICE const Pixel& pixel() const { return pixel_; }
  OCTAVO_DEVICE Chunk Weights(int32_t group) const {
    return kernel_.weights[group * fours() + four_];
  }

  // kTaps taps from `first` on, in each of kRows rows from `top`. Taps past the window have zero
  // weights, so they may hold anything.
  template <int kTaps, int kRows>
  OCTAVO_DEVICE void Read(int32_t top, int32_t first, Taps<kCodeBytes> (&taps)[kRows]) const {
    const auto& [rows, columns] = kernel_.window;
    const int32_t left = columns.Position(pixel_.x, first);
    // Unsigned, as only those inside the image have to come out right.
    const uint32_t row_step = columns.input * fours();
    const uint32_t start = (static_cast<uint32_t>(pixel_.image * rows.input) + top) * row_step +
                           left * fours() + four_;
    Four padding;
    OCTAVO_UNROLL
    for (uint32_t& word : padding.words) word = kernel_.padding;
    OCTAVO_UNROLL
    for (uint32_t row = 0; row < kRows; ++row) {
      Four pixels[kTaps];
      OCTAVO_UNROLL
      for (uint32_t i = 0; i < kTaps; ++i) {
        const uint32_t across = i * columns.dilation;
        const bool inside = top + row < static_cast<uint32_t>(rows.input) &&
                            left + across < static_cast<uint32_t>(columns.input);
        pixels[i] =
            inside
                ? static_cast<const Four*>(kernel_.data)[start + row * row_step + across * fours()]
                : padding;
      }
      taps[row] = Taps<kCodeBytes>::Of(pixels);
    }
  }

  // Those of kRows rows from `top` that exist.
  template <int kRows>
  OCTAVO_DEVICE void Store(int32_t top, const int32_t (&sums)[kRows][4]) const {
    const auto& [rows, columns] = kernel_.window;
    const Output& output = kernel_.output;
    FoldedChannel channels[4];
    OCTAVO_UNROLL
    for (int i = 0; i < 4; ++i) channels[i] = LoadWhole(output.channels + (i * fours() + four_));
    const uint32_t first =
        ((pixel_.image * rows.output + top) * columns.output + pixel_.x) * fours() + four_;
    Four codes[kRows];
    const auto rescale = [&](const auto& to_four) {
      OCTAVO_UNROLL
      for (int row = 0; row < kRows; ++row) codes[row] = to_four(sums[row]);
    };
    const auto for_each_row = [&](const auto& store) {
      OCTAVO_UNROLL
      for (int row = 0; row < kRows; ++row) {
        if (row == 0 || row < rows.output - top)
          store(first + row * (columns.output * fours()), codes[row]);
      }
    };
    if constexpr (kCodeBytes == 2) {
      rescale([&](const auto& own) {
        const auto code = [&](int i) {
          return ToShortCode(RescaleToInt16(0, own[i], channels[i]), output.codes);
        };
        return Four{{JoinHalves(code(0), code(1)), JoinHalves(code(2), code(3))}};
      });
    } else {
      if (output.is_rectified()) {
        rescale([&](const auto& own) { return Four{{ToBytes<true>(own, channels, 0)}}; });
      } else {
        rescale([&](const auto& own) {
          return Four{{ToBytes<false>(own, channels, output.zero_point)}};
        });
      }
      if (!output.tail.is_empty()) {
        return for_each_row([&](uint32_t at, Four four) {
          StoreThroughTail(output.tail, output.results, 4 * at, four.words[0]);
        });
      }
    }
    for_each_row(
        [&](uint32_t at, Four four) { reinterpret_cast<Four*>(output.results)[at] = four; });
  }

 private:
  OCTAVO_DEVICE uint32_t fours() const { return kernel_.fours.value(); }

  const DepthwisePixel<Output>& kernel_;
  uint32_t four_;
  Pixel pixel_;
};

template <typename Output>
OCTAVO_DEVICE void Compute(const DepthwisePixel<Output>& kernel, int32_t index) {
  const auto& [rows, columns] = kernel.window;
  const FourChannels own(kernel, index);
  int32_t sums[1][4] = {};
  int32_t group = 0;
  OCTAVO_ROLLED
  for (int32_t row = 0; row < rows.taps; ++row) {
    OCTAVO_ROLLED
    for (int32_t first = 0; first < columns.taps; first += 4) {
      Taps<FourChannels<Output>::kCodeBytes> taps[1];
      own.template Read<4>(rows.Position(own.pixel().y, row), first, taps);
      taps[0].AddTo(sums[0], own.Weights(group++));
    }
  }
  own.Store(own.pixel().y, sums);
}

// Each row of the input is loaded and transposed once for the whole strip.
template <typename Output, int kStride>
OCTAVO_DEVICE void Compute(const DepthwiseStrip<Output, kStride>& kernel, int32_t index) {
  const FourChannels<Output> own(kernel, index);
  const int32_t top = own.pixel().y * kStripPixels;
  Taps<FourChannels<Output>::kCodeBytes> taps[(kStripPixels - 1) * kStride + 3];
  own.template Read<3>(kernel.window.rows.Position(top, 0), 0, taps);
  int32_t sums[kStripPixels][4] = {};
  OCTAVO_UNROLL
  for (int row = 0; row < 3; ++row) {
    const Chunk weights = own.Weights(row);
    OCTAVO_UNROLL
    for (int i = 0; i < kStripPixels; ++i) taps[i * kStride + row].AddTo(sums[i], weights);
  }
  own.Store(top, sums);
}

}  // namespace octavo::cuda
