// Layers of any types. Each pair of planes takes one pass, and the passes are added in 64 bits.

#pragma once

#include "kernels/cuda/kernels/epilogue.h"
#include "kernels/cuda/kernels/tile.h"

namespace octavo::cuda {

// What the product of two planes counts for.
OCTAVO_DEVICE int32_t FactorOf(const GeneralLayer& layer, int data_plane, int weight_plane,
                               int32_t channel) {
  const DataType weights = layer.weights.type;
  return PlaneFactor(layer.data.type, data_plane) *
         (weight_plane < PlaneCount(weights)
              ? PlaneFactor(weights, weight_plane)
              : PlaneRemainder(weights) - layer.output.channels[channel].zero_point);
}

// Four bytes of a plane's padding, for the row that has a result at `index`.
OCTAVO_DEVICE uint32_t PaddingOf(const GeneralLayer& layer, int plane, int32_t index) {
  const int32_t zero_point = DataZeroPoint(layer.output, index, layer.data_zero_point);
  return PlaneByte(layer.data.type, zero_point, plane) * 0x01010101;
}

template <int kIndex>
OCTAVO_DEVICE void Run(const GeneralProduct<kIndex>& kernel) {
  using Block = BlockTile<GeneralProduct<kIndex>>;
  constexpr int kPitch = GeneralProduct<kIndex>::kPitch;
  static_assert(Block::kOwnRuns == 1);
  const Block tile(kernel);
  const int rows = std::min(+Block::kRows, kernel.rows - tile.first_row);
  if (kernel.output.row_scales != nullptr) AwaitEarlierKernels();
  int64_t totals[Block::kOwnRows][8] = {};
  OCTAVO_ROLLED
  for (int pass = 0; pass < kernel.data.count * kernel.weights.count; ++pass) {
    const int data_plane = kernel.data.count == 1 ? 0 : pass % 2;
    const int weight_plane = kernel.data.count == 1 ? pass : pass / 2;
    uint32_t padding[Block::kDataLoads];
    OCTAVO_UNROLL
    for (int i = 0; i < Block::kDataLoads; ++i)
      padding[i] = PaddingOf(kernel, data_plane, tile.RowToLoad(i) * kernel.result_row);
    typename Block::Sums sums = {};
    tile.Accumulate(
        data_plane * kernel.data.step, weight_plane * kernel.weights.step,
        [&](int i) { return Chunk{{padding[i], padding[i], padding[i], padding[i]}}; }, [] {},
        sums);
    if constexpr (Block::kWarpsDeep > 1) SyncBlock();  // The partial sums have been read.
    OCTAVO_UNROLL
    for (int i = 0; i < 8; ++i) {
      const int32_t factor =
          FactorOf(kernel, data_plane, weight_plane, tile.first_channel + Block::OwnColumn() + i);
      OCTAVO_UNROLL
      for (int row = 0; row < Block::kOwnRows; ++row)
        totals[row][i] += int64_t{factor} * sums.at(row, 0, i);
    }
  }

  // Through shared memory, so that a thread keeps to one channel, and one copy of the epilogue
  // does.
  auto* shared = Shared<int64_t>();
  if (Block::HasSums()) {
    OCTAVO_UNROLL
    for (int i = 0; i < 8 * Block::kOwnRows; ++i)
      shared[(Block::OwnRow() + i / 8 * 8) * kPitch + Block::OwnColumn() + i % 8] =
          totals[i / 8][i % 8];
  }
  SyncBlock();
  const int column = ThreadIndex() % Block::kColumns;
  if (column >= kernel.columns - tile.first_column) return;
  const int32_t channel = tile.first_channel + column;
  const Channel own = kernel.output.channels[channel];
  OCTAVO_ROLLED
  for (int row = ThreadIndex() / Block::kColumns; row < rows;
       row += Block::kThreads / Block::kColumns) {
    StoreSum(kernel.output, channel, own, tile.first_result + row * kernel.result_row + column,
             shared[row * kPitch + column]);
  }
}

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
  int64_t total = 0;
  OCTAVO_ROLLED
  for (int pass = 0; pass < kernel.data.count * kernel.weights.count; ++pass) {
    const int data_plane = kernel.data.count == 1 ? 0 : pass % 2;
    const int weight_plane = kernel.data.count == 1 ? pass : pass / 2;
    const Chunk* image = reinterpret_cast<const Chunk*>(
                             kernel.data.bytes + data_plane * kernel.data.step + origin.data) +
                         pixel.image * kernel.image_chunks;
    const int8_t* own =
        kernel.weights.bytes + weight_plane * kernel.weights.step + channel * kSlabDepth;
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
    total += int64_t{sum} * FactorOf(kernel, data_plane, weight_plane, channel);
  }
  total = SumOverLanes(total, kernel.lanes);
  if (lane == 0) StoreSum(kernel.output, channel, kernel.output.channels[channel], result, total);
}

}  // namespace octavo::cuda
