// Matrix products, and the tiles that blocks take of them.

#pragma once

#include <utility>

#include "kernels/cuda/commands/sums.h"

namespace octavo::cuda {

// Weights lie in slabs of this depth, so that what a block loads at a time is contiguous. They are
// padded with zeros to the deepest and the widest tile, and so serve every tile.
inline constexpr int kSlabDepth = 64;
inline constexpr int kMaxTileDepth = 256;
inline constexpr int kMaxTileColumns = 128;

// The data's address is a sum of offsets: one for the output's y, one for its x, and one for the
// chunk of the depth. Each row of taps and each column has a bit. A y or an x sets those that fall
// inside the image, and a chunk the two that it needs; it is padding unless both are set.
struct alignas(8) Reach {
  static constexpr uint32_t kPastDepth = 1U << 31;

  uint32_t offset;  // In chunks. It wraps around, since a window may start before its tensor.
  uint32_t taps;
};

// Independent matrix products, one for each group or each matrix of a stack. A row is an output
// pixel, whose window is gathered as it is read.
struct Product {
  // A tile treats each plane of a row as a row, and each plane of a channel as a column. So a
  // product of any types is one pass, whose epilogue adds up the planes.
  struct Planes {
    const int8_t* bytes;
    DataType type;
    int count;

    // The logarithm of the rows or columns that they take. Three planes are padded to four.
    constexpr int shift() const { return count - 1; }
  };
  struct alignas(8) Origin {
    int32_t data;  // In bytes.
    int32_t channel;
  };

  Planes data;
  int32_t data_plane_bytes;
  Planes weights;  // [slab][channel][plane][bytes of a slab]
  int32_t slab_bytes;
  bool has_constant_weights;
  int32_t data_zero_point;  // Stands for the padding.

  int32_t problems;
  int32_t rows;
  int32_t columns;
  int32_t depth;          // The bytes of all taps.
  const Origin* origins;  // By problem. Null if there is one.
  int32_t result_step;    // From one problem to the next.
  int32_t result_row;

  int32_t pixel_chunks;
  int32_t image_chunks;
  Raster raster;
  const Reach* ys;  // These two are null if row i reads just pixel i.
  const Reach* xs;
  const Reach* chunks;  // Padded as the weights are, and by one more tile's depth.
};

struct Tile {
  int rows;
  int columns;
  int depth;  // Of one stage.
  int warps_down;
  int warps_across;
  int warps_deep;  // More than one split the depth, for products with few tiles.
  int stages;
  int resident;  // The blocks that one multiprocessor must have the registers for.

  constexpr int threads() const { return kWarp * warps_down * warps_across * warps_deep; }
  constexpr int stage_bytes() const { return (rows + columns) * depth; }
  // Of the byte results in shared memory. A half-warp writes four rows, to different banks.
  constexpr int pitch() const { return columns % 64 == 0 ? columns + 32 : columns; }
  constexpr int partial_sum_bytes() const { return (warps_deep - 1) * rows * columns * 4; }
};

// rows, columns, depth;  warps down, across, deep;  stages, resident
inline constexpr Tile kByteTiles[] = {
    {128, 128, 64, 2, 2, 1, 4, 2}, {256, 64, 64, 4, 1, 1, 4, 2}, {128, 64, 64, 2, 2, 1, 4, 3},
    {64, 128, 64, 2, 2, 1, 4, 3},  {64, 64, 128, 2, 2, 1, 3, 4}, {128, 32, 64, 2, 1, 1, 3, 4},
    {32, 64, 256, 1, 2, 2, 4, 2},
};
inline constexpr Tile kGeneralTiles[] = {
    {64, 128, 64, 2, 2, 1, 4, 3},
    {64, 64, 128, 2, 2, 1, 3, 3},
    {32, 64, 256, 1, 2, 2, 4, 2},
};

// How the blocks of a launch share a product.
struct Grid {
  constexpr Grid(const Product& product, const Tile& tile)
      : across(static_cast<int32_t>(
            DivideUp(product.columns, tile.columns >> product.weights.shift()))),
        down(static_cast<int32_t>(DivideUp(product.rows, tile.rows >> product.data.shift()))),
        blocks(int64_t{product.problems} * across.value() * down.value()),
        steps(static_cast<int32_t>(DivideUp(product.depth, tile.depth))),
        ring_bytes(std::min(steps, tile.stages) * tile.stage_bytes()) {}

  Divisor across;
  Divisor down;
  int64_t blocks;
  int32_t steps;
  int32_t ring_bytes;  // A shallow product needs fewer stages, which lets more blocks be resident.
};

// One plane on each side, sums that fit 32 bits, and results of one byte.
struct ByteLayer : Product {
  const Chunk* padding;  // In memory, so that the compiler keeps it in registers.
  ByteOutput output;
};

struct GeneralLayer : Product {
  SumOutput output;
};

template <typename Layer, const auto& kTiles, int kIndex>
struct TiledProduct : Layer {
  static constexpr Tile kTile = kTiles[kIndex];
  static constexpr int kThreads = kTile.threads();
  static constexpr int kResident = kTile.resident;

  constexpr explicit TiledProduct(const Layer& layer) : Layer(layer), grid(layer, kTile) {}
  constexpr int64_t blocks() const { return grid.blocks; }

  Grid grid;
};

// Once the stages are done with, their memory holds partial sums and results. The tail's other
// operand lies behind all that, and arrives while the block multiplies.
template <int kIndex>
struct ByteProduct : TiledProduct<ByteLayer, kByteTiles, kIndex> {
  using TiledProduct<ByteLayer, kByteTiles, kIndex>::TiledProduct;

  constexpr int other_offset() const {
    constexpr Tile kOwn = kByteTiles[kIndex];
    return std::max(this->grid.ring_bytes, kOwn.partial_sum_bytes() + kOwn.rows * kOwn.pitch());
  }
  constexpr size_t shared_bytes() const {
    constexpr Tile kOwn = kByteTiles[kIndex];
    return other_offset() + (this->output.tail.is_sum() ? kOwn.rows * kOwn.columns : 0);
  }
};

template <int kIndex>
struct GeneralProduct : TiledProduct<GeneralLayer, kGeneralTiles, kIndex> {
  using TiledProduct<GeneralLayer, kGeneralTiles, kIndex>::TiledProduct;

  // Of the sums in shared memory, in words.
  static constexpr int kPitch = kGeneralTiles[kIndex].columns + 2;

  constexpr size_t shared_bytes() const {
    constexpr Tile kOwn = kGeneralTiles[kIndex];
    return std::max(this->grid.ring_bytes, kOwn.partial_sum_bytes() + kOwn.rows * kPitch * 4);
  }
};

// With dp4a: for products of a few rows, and for windows with more taps than a Reach has bits.
struct ThinProduct : GeneralLayer {
  ops::Window window;
  bool transposed;
  Divisor tap_bytes;
  Divisor column_taps;
  int lanes;  // Threads that share one result: 1, or a warp.

  constexpr int64_t blocks() const {
    return DivideUp(int64_t{problems} * rows * columns * lanes, kBlockThreads);
  }
};

template <size_t... kByte, size_t... kGeneral>
std::variant<ByteProduct<kByte>..., GeneralProduct<kGeneral>..., ThinProduct> ProductsOf(
    std::index_sequence<kByte...>, std::index_sequence<kGeneral...>);
using ProductCommands = decltype(ProductsOf(std::make_index_sequence<std::size(kByteTiles)>(),
                                            std::make_index_sequence<std::size(kGeneralTiles)>()));

}  // namespace octavo::cuda
