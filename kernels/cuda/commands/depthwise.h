// Depthwise convolution.

#pragma once

#include "kernels/cuda/commands/sums.h"

namespace octavo::cuda {

// A thread computes one result, of any type.
struct Depthwise {
  int32_t count;
  Elements data;
  Elements weights;
  int32_t data_zero_point;
  ops::Convolution shape;
  Divisor channels;
  Divisor multiplier;
  Raster raster;
  SumOutput output;
};

// For int8 weights, and one output for each input. A thread computes four channels of one pixel.
// The Output is a ByteOutput or an Int16Output, of the data's size and with its channels in fours.
template <typename Output>
struct DepthwisePixel {
  int32_t count;
  const void* data;
  // [row of taps][four taps of that row][channel], with those four as one word, padded with zeros.
  const Chunk* weights;
  uint32_t padding;  // A word full of the data's zero point.
  ops::Window window;
  Divisor fours;  // Of channels.
  Raster raster;
  Output output;
};

inline constexpr int kStripPixels = 4;

// For three rows of up to three taps, a thread computes a strip of pixels, one above the other. The
// raster counts strips.
template <typename Output, int kStride>
struct DepthwiseStrip : DepthwisePixel<Output> {};

template <typename Output>
using DepthwiseCommandsOf =
    std::variant<DepthwisePixel<Output>, DepthwiseStrip<Output, 1>, DepthwiseStrip<Output, 2>>;

}  // namespace octavo::cuda
