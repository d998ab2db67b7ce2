// A product without tensor cores, in which a thread or a warp computes one result.

#pragma once

#include "kernels/cuda/kernels/general_product.h"

namespace octavo::cuda {

// The input position that a tap reads; not Inside if there is none.
OCTAVO_DEVICE int32_t SourceOf(const ops::WindowAxis& axis, bool transposed, int32_t at,
                               int32_t tap) {
  if (!transposed) return axis.Position(at, tap);
  const int32_t scaled = at + axis.padding - tap * axis.dilation;
  return scaled % axis.stride == 0 ? scaled / axis.stride : -1;
}

OCTAVO_DEVICE void Run(const ThinProduct& kernel) {
  const auto& [rows, columns] = kernel.window;
  const int64_t index = kernel.lanes == 1 ? GlobalIndex() : GlobalIndex() / kWarp;
  if (index >= int64_t{kernel.problems} * kernel.rows * kernel.columns) return;
  const int lane = ThreadIndex() & (kernel.lanes - 1);
  const int32_t column = static_cast<int32_t>(index) % kernel.columns;
  const int32_t line = static_cast<int32_t>(index) / kernel.columns;
  const int32_t row = line % kernel.rows;
  const int32_t problem = line / kernel.rows;
  const Product::Origin origin =
      kernel.origins != nullptr ? kernel.origins[problem] : Product::Origin{0, 0};
  const int32_t channel = origin.channel + column;
  const int32_t result = problem * kernel.result_step + row * kernel.result_row + column;
  const Pixel pixel = kernel.raster[row];
  const Channel constants = kernel.output.channels[channel];
  int64_t total = 0;
  OCTAVO_ROLLED
  for (int pass = 0; pass < kernel.data.count * kernel.weights.count; ++pass) {
    const int data_plane = kernel.data.count == 1 ? 0 : pass % 2;
    const int weight_plane = kernel.data.count == 1 ? pass : pass / 2;
    const Chunk* image =
        reinterpret_cast<const Chunk*>(kernel.data.bytes + data_plane * kernel.data_plane_bytes +
                                       origin.data) +
        pixel.image * kernel.image_chunks;
    const int8_t* own =
        kernel.weights.bytes + ((channel << kernel.weights.shift()) + weight_plane) * kSlabDepth;
    const uint32_t padding = PaddingOf(kernel, data_plane, result);
    int32_t sum = 0;
    OCTAVO_ROLLED
    for (int32_t at = lane * kChunk; at < kernel.depth; at += kernel.lanes * kChunk) {
      const auto [tap, within] = kernel.tap_bytes.Divide(at);
      const auto [tap_row, tap_column] = kernel.column_taps.Divide(tap);
      const int32_t y = SourceOf(rows, kernel.transposed, pixel.y, tap_row);
      const int32_t x = SourceOf(columns, kernel.transposed, pixel.x, tap_column);
      Chunk data = {{padding, padding, padding, padding}};
      if (rows.Inside(y) && columns.Inside(x))
        data = image[(y * columns.input + x) * kernel.pixel_chunks + within / kChunk];
      const Chunk weights = *reinterpret_cast<const Chunk*>(
          own + at / kSlabDepth * kernel.slab_bytes + at % kSlabDepth);
      OCTAVO_UNROLL
      for (int i = 0; i < 4; ++i) sum = Dot4(data.words[i], weights.words[i], sum);
    }
    total += int64_t{sum} * PlaneFactor(kernel.data.type, data_plane) *
             FactorOf(kernel, weight_plane, constants);
  }
  total = SumOverLanes(total, kernel.lanes);
  if (lane == 0) StoreSum(kernel.output, channel, constants, result, total);
}

}  // namespace octavo::cuda
