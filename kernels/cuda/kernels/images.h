// Pools and resizes of quantized images.

#pragma once

#include "kernels/cuda/commands/rows.h"
#include "kernels/cuda/kernels/groups.h"
#include "runtime/ops/pool.h"
#include "runtime/ops/resize.h"

namespace octavo::cuda {

// The part of the input under one thread's window. Offsets count in what a thread takes of a pixel.
struct PoolPatch {
  OCTAVO_DEVICE PoolPatch(const Pool& kernel, int32_t thread) {
    const ops::Window& window = kernel.window;
    const auto [index, part] = kernel.pixel_threads.Divide(thread);
    const Pixel pixel = kernel.pixels[index];
    const ops::PoolExtent ys = ops::ExtentAt(window.rows, pixel.y);
    const ops::PoolExtent xs = ops::ExtentAt(window.columns, pixel.x);
    height = ys.end - ys.begin;
    width = xs.end - xs.begin;
    x_step = kernel.pixel_threads.value();
    y_step = window.columns.input * x_step;
    first = (pixel.image * window.rows.input + ys.begin) * y_step + xs.begin * x_step + part;
  }

  int32_t height;
  int32_t width;
  int32_t x_step;
  int32_t y_step;
  int32_t first;
};

OCTAVO_DEVICE void Compute(const Pool& kernel, int32_t i) {
  const PoolPatch patch(kernel, i);
  int64_t sum = 0;
  int32_t largest = INT32_MIN;
  for (int32_t y = 0; y < patch.height; ++y) {
    OCTAVO_ROLLED
    for (int32_t x = 0; x < patch.width; ++x) {
      const int32_t code = Load(kernel.input, patch.first + y * patch.y_step + x * patch.x_step);
      sum += code;
      largest = std::max(largest, code);
    }
  }
  Store(kernel.output, i,
        Clamp<int64_t>(kernel.average ? RoundingDivide(sum, patch.height * patch.width) : largest,
                       kernel.range.min, kernel.range.max));
}

// The larger of two halves has the larger upper byte. So MaxHalves finds the largest odd bytes of
// words as they are, and the largest even bytes once they are shifted up.
OCTAVO_DEVICE void Compute(const ChunkMaxPool& kernel, int32_t thread) {
  constexpr int kSide = 3;  // Of the square of cells that are asked for together.
  const PoolPatch patch(kernel, thread);
  const auto* input = static_cast<const Chunk*>(kernel.input.data);
  const bool wide = kernel.input.type == DataType::kInt16;
  const uint32_t flips = SignFlips(kernel.input.type);
  const auto spread = [&](int32_t code) { return SpreadCode(kernel.input.type, code) ^ flips; };
  const uint32_t low = spread(kernel.range.min);
  Chunk odd = {{low, low, low, low}};
  Chunk even = odd;
  OCTAVO_ROLLED
  for (int32_t y = 0; y < patch.height; y += kSide) {
    OCTAVO_ROLLED
    for (int32_t x = 0; x < patch.width; x += kSide) {
      OCTAVO_UNROLL
      for (int cell = 0; cell < kSide * kSide; ++cell) {
        // A cell beyond the window repeats one at its edge, which changes no maximum.
        const Chunk chunk =
            input[patch.first + std::min(y + cell / kSide, patch.height - 1) * patch.y_step +
                  std::min(x + cell % kSide, patch.width - 1) * patch.x_step];
        OCTAVO_UNROLL
        for (int i = 0; i < 4; ++i) {
          odd.words[i] = MaxHalves(odd.words[i], chunk.words[i] ^ flips);
          even.words[i] = MaxHalves(even.words[i], (chunk.words[i] ^ flips) << 8);
        }
      }
    }
  }
  const uint32_t high = spread(kernel.range.max);
  const auto cap = [&](uint32_t halves) { return ~MaxHalves(~halves, ~high); };
  Chunk result;
  OCTAVO_UNROLL
  for (int i = 0; i < 4; ++i)
    result.words[i] =
        PickBytes(cap(odd.words[i]), cap(even.words[i]), wide ? 0x3210 : 0x3715) ^ flips;
  static_cast<Chunk*>(kernel.output.data)[thread] = result;
}

// RoundingDivide on the magnitude, in 32 bits. Those of one divisor share its reciprocal.
OCTAVO_DEVICE int32_t AverageCode(int32_t sum, uint32_t cells, CodeRange range) {
  const auto magnitude = static_cast<int32_t>(((sum < 0 ? -sum : sum) + cells / 2) / cells);
  return std::min(std::max(sum < 0 ? -magnitude : magnitude, range.min), range.max);
}

OCTAVO_DEVICE void Compute(const GroupAveragePool& kernel, int32_t thread) {
  const PoolPatch patch(kernel, thread);
  CodeGroup<> sums = {};
  OCTAVO_ROLLED
  for (int32_t y = 0; y < patch.height; ++y)
    AddGroups<3>(kernel.input, patch.first + y * patch.y_step, patch.x_step, patch.width, sums);
  StoreGroup(kernel.output, thread, [&](int i) {
    return AverageCode(sums.codes[i], patch.height * patch.width, kernel.range);
  });
}

OCTAVO_DEVICE void Compute(const Resize& kernel, int32_t thread) {
  const auto [index, part] = kernel.pixel_threads.Divide(thread);
  const Pixel pixel = kernel.pixels[index];
  const auto position = [&](int32_t at) {
    return ops::ResizePosition{kernel.positions[2 * at], kernel.positions[2 * at + 1]};
  };
  const ops::ResizePosition y = position(pixel.y);
  const ops::ResizePosition x = position(kernel.pixels.height.value() + pixel.x);
  const int32_t x_step = kernel.pixel_threads.value();
  const int32_t y_step = kernel.input_width * x_step;
  const int32_t top =
      (pixel.image * kernel.input_height + y.index) * y_step + x.index * x_step + part;
  const int32_t bottom = top + (y.next() - y.index) * y_step;
  const int32_t right = (x.next() - x.index) * x_step;
  const auto blend = [&](int32_t a, int32_t b, int32_t c, int32_t d) {
    return static_cast<int32_t>(
        RoundingShiftRight(y.Blend(x.Blend(a, b), x.Blend(c, d)), 2 * ops::ResizePosition::kBits));
  };
  const Elements input = kernel.input;
  if (!kernel.grouped) {
    return Store(kernel.output, thread,
                 blend(Load(input, top), Load(input, top + right), Load(input, bottom),
                       Load(input, bottom + right)));
  }
  if (x.weight == 0 && y.weight == 0) {
    const CodeGroup nearest = LoadGroup(input, top);
    return StoreGroup(kernel.output, thread, [&](int i) { return nearest.codes[i]; });
  }
  const Chunk corners[] = {FetchGroup(input, top), FetchGroup(input, top + right),
                           FetchGroup(input, bottom), FetchGroup(input, bottom + right)};
  const CodeGroup a = UnpackGroup(input.type, corners[0]);
  const CodeGroup b = UnpackGroup(input.type, corners[1]);
  const CodeGroup c = UnpackGroup(input.type, corners[2]);
  const CodeGroup d = UnpackGroup(input.type, corners[3]);
  StoreGroup(kernel.output, thread,
             [&](int i) { return blend(a.codes[i], b.codes[i], c.codes[i], d.codes[i]); });
}

}  // namespace octavo::cuda
