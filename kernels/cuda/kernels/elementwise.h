// Kernels with one thread for each element of their output. Their arithmetic is the runtime's.

#pragma once

#include "kernels/cuda/commands/elementwise.h"
#include "kernels/cuda/commands/movement.h"
#include "kernels/cuda/commands/rows.h"
#include "kernels/cuda/kernels/common.h"
#include "runtime/ops/fake_quant.h"
#include "runtime/ops/pool.h"
#include "runtime/ops/resize.h"

namespace octavo::cuda {

OCTAVO_DEVICE void Compute(const Binary& kernel, int32_t i) {
  const int32_t left = Load(kernel.inputs[0], kernel.broadcasts[0] ? kernel.walks[0][i] : i);
  const int32_t right = Load(kernel.inputs[1], kernel.broadcasts[1] ? kernel.walks[1][i] : i);
  Store(kernel.output, i, kernel.function(left, right));
}

OCTAVO_DEVICE void Compute(const Unary& kernel, int32_t i) {
  Store(kernel.output, i, kernel.function(Load(kernel.input, i)));
}

OCTAVO_DEVICE void Compute(const Requantize& kernel, int32_t i) {
  const int32_t value = SaturateToInt32(int64_t{Load(kernel.input, i)} - kernel.zero_point);
  Store(kernel.output, i, kernel.codes.ToCode(Rescale(value, kernel.multiplier)));
}

OCTAVO_DEVICE void Compute(const Quantize& kernel, int32_t i) {
  Store(kernel.output, i, QuantizeValue(kernel.input[i], kernel.scale, kernel.codes, kernel.ties));
}

OCTAVO_DEVICE void Compute(const Dequantize& kernel, int32_t i) {
  const int32_t channel = i / kernel.run_length % kernel.channels;
  kernel.output[i] = DequantizeValue(Load(kernel.input, i), kernel.scales[channel],
                                     kernel.zero_points[kernel.zero_point_each ? channel : 0]);
}

OCTAVO_DEVICE void Compute(const FakeQuant& kernel, int32_t i) {
  const int32_t channel = i / kernel.run_length % kernel.channels;
  const float low = kernel.lows[channel];
  const float high = kernel.highs[channel];
  const bool valid = ops::NudgedRange::Accepts(low, high);
  if (!valid) *kernel.fault.word = kernel.fault.node;
  kernel.output[i] = valid ? ops::NudgedRange(low, high, kernel.steps)(kernel.input[i]) : 0;
}

OCTAVO_DEVICE void Compute(const Copy& kernel, int32_t i) {
  Store(kernel.output, kernel.to[i], LoadWide(kernel.input, kernel.from[i]));
}

OCTAVO_DEVICE void Compute(const Pad& kernel, int32_t i) {
  int32_t source = 0;
  int32_t stride = 1;
  for (int32_t axis = kernel.to.rank() - 1, rest = i; axis >= 0; rest /= kernel.to[axis--]) {
    const int32_t position = ops::PaddedPosition(
        kernel.mode, rest % kernel.to[axis] - kernel.before[axis], kernel.from[axis]);
    if (position < 0) {
      return Store(
          kernel.output, i,
          kernel.constant.data == nullptr ? kernel.zero_point : LoadWide(kernel.constant, 0));
    }
    source += position * stride;
    stride *= kernel.from[axis];
  }
  Store(kernel.output, i, LoadWide(kernel.input, source));
}

OCTAVO_DEVICE void Compute(const Gather& kernel, int32_t i) {
  const int32_t outer = i / kernel.inner / kernel.picks;
  const int64_t index = LoadWide(
      kernel.indices, outer / kernel.middle * kernel.picks + i / kernel.inner % kernel.picks);
  const bool valid = index >= -kernel.extent && index < kernel.extent;
  if (!valid) *kernel.fault.word = kernel.fault.node;
  const auto position =
      static_cast<int32_t>(!valid ? 0 : (index < 0 ? index + kernel.extent : index));
  Store(
      kernel.output, i,
      LoadWide(kernel.input, (outer * kernel.extent + position) * kernel.inner + i % kernel.inner));
}

OCTAVO_DEVICE void Compute(const Pool& kernel, int32_t i) {
  const ops::Window& window = kernel.window;
  const Pixel pixel = Raster{window.rows.output, window.columns.output}[i / kernel.channels];
  const ops::PoolExtent ys = ops::ExtentAt(window.rows, pixel.y);
  const ops::PoolExtent xs = ops::ExtentAt(window.columns, pixel.x);
  int64_t sum = 0;
  int32_t largest = INT32_MIN;
  for (int32_t y = ys.begin; y < ys.end; ++y) {
    for (int32_t x = xs.begin; x < xs.end; ++x) {
      const int32_t source = (pixel.image * window.rows.input + y) * window.columns.input + x;
      const int32_t code = Load(kernel.input, source * kernel.channels + i % kernel.channels);
      sum += code;
      largest = code > largest ? code : largest;
    }
  }
  const int32_t cells = (ys.end - ys.begin) * (xs.end - xs.begin);
  Store(kernel.output, i,
        Clamp<int64_t>(kernel.average ? RoundingDivide(sum, cells) : largest, kernel.range.min,
                       kernel.range.max));
}

OCTAVO_DEVICE void Compute(const Resize& kernel, int32_t i) {
  const int32_t channels = kernel.to[3];
  const int32_t line = i / channels / kernel.to[2];
  const auto position = [&](int32_t at) {
    return ops::ResizePosition{kernel.positions[2 * at], kernel.positions[2 * at + 1]};
  };
  const ops::ResizePosition y = position(line % kernel.to[1]);
  const ops::ResizePosition x = position(kernel.to[1] + i / channels % kernel.to[2]);
  const auto along = [&](int32_t row) {
    const int32_t first =
        (line / kernel.to[1] * kernel.from[1] + row) * kernel.from[2] * channels + i % channels;
    return x.Blend(Load(kernel.input, first + x.index * channels),
                   Load(kernel.input, first + x.next() * channels));
  };
  Store(
      kernel.output, i,
      RoundingShiftRight(y.Blend(along(y.index), along(y.next())), 2 * ops::ResizePosition::kBits));
}

}  // namespace octavo::cuda
