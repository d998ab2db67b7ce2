// The tiles that blocks take of a product, and a kernel for each.

#pragma once

#include <utility>

#include "kernels/cuda/commands/products.h"

namespace octavo::cuda {

struct Tile {
  int rows;
  int columns;
  int depth;  // Of one stage.
  int warps_down;
  int warps_across;
  int warps_deep;  // More than one split the depth, for products with few tiles.
  int stages;
  int resident;  // The blocks that one multiprocessor must have the registers for.
  // Hopper's instruction, for which each warp has 16 lines and all the columns.
  bool by_warpgroups = false;
  // A block may take several tiles, and fetch one during another's epilogue. That takes registers,
  // and gains up to a fifth where the product is shallow and the tile large.
  bool persists = false;

  constexpr int threads() const { return kWarp * warps_down * warps_across * warps_deep; }
  constexpr int stage_bytes() const { return (rows + columns) * depth; }
  constexpr int partial_sum_bytes() const { return (warps_deep - 1) * rows * columns * 4; }
};

// No lane has more than 64 sums, so that 16 warps fit a multiprocessor. With 8, an H100 issued
// instructions in only a third of its cycles.
// clang-format off
inline constexpr Tile kByteTiles[] = {
    // rows columns depth  down across deep  stages resident  by_warpgroups persists
    {128, 128,  64,  4, 2, 1,  4, 2,  false, true},
    {128,  64,  64,  4, 1, 1,  4, 4},
    {256,  32,  64,  4, 1, 1,  3, 4},
    { 64,  64, 128,  4, 2, 1,  3, 3},
    { 32,  64, 256,  2, 2, 2,  4, 2},
    { 32,  32, 256,  2, 1, 4,  6, 2},
    {128, 128,  64,  8, 1, 1,  4, 2,  true, true},
    {128, 128, 128,  8, 1, 1,  3, 2,  true},
    { 64,  64, 128,  4, 1, 1,  4, 4,  true},
};
inline constexpr Tile kInt16Tiles[] = {
    {128,  64,  64,  4, 1, 1,  4, 4},
    {128,  32,  64,  4, 1, 1,  3, 6},
    { 32,  64, 256,  2, 2, 2,  4, 2},
    {128, 128,  64,  8, 1, 1,  4, 2,  true, true},
    { 64,  64, 128,  4, 1, 1,  4, 4,  true},
};
inline constexpr Tile kRealTiles[] = {
    {128, 128,  64,  4, 2, 1,  4, 2},
    { 64,  64, 128,  4, 2, 1,  3, 3},
    { 32,  64, 256,  2, 2, 2,  4, 2},
    {128, 128,  64,  8, 1, 1,  4, 2,  true},
    { 64,  64, 128,  4, 1, 1,  4, 4,  true},
};
inline constexpr Tile kGeneralTiles[] = {
    { 64,  64, 128,  4, 2, 1,  2, 3},
    { 32,  64, 256,  2, 2, 2,  3, 2},
};
// clang-format on

// How the blocks of a launch share a product. Block b takes tiles b, b + blocks and so on.
struct Grid {
  static constexpr int32_t kMostKeptReaches = 1024;

  constexpr Grid(const Product& product, const Tile& tile)
      : across(static_cast<int32_t>(
            DivideUp(product.columns, tile.columns >> product.weights.shift()))),
        down(static_cast<int32_t>(DivideUp(product.rows, tile.rows >> product.data.shift()))),
        tiles(product.problems * across.value() * down.value()),
        blocks(tiles),
        steps(static_cast<int32_t>(DivideUp(product.depth, tile.depth))),
        ring_bytes(
            std::max(std::min(steps, tile.stages) * tile.stage_bytes(), tile.partial_sum_bytes())),
        kept_reaches(steps * (tile.depth / kChunk)) {
    if (product.gathering.form == Gathering::Form::kPointwise || kept_reaches > kMostKeptReaches)
      kept_reaches = 0;
  }

  Divisor across;
  Divisor down;
  uint32_t tiles;
  uint32_t blocks;
  int32_t steps;
  int32_t ring_bytes;  // A shallow product needs fewer stages, which lets more blocks be resident.
  int32_t kept_reaches;  // Of the chunks, in shared memory: all or none.
};

// Shared memory holds the channels' constants for two tiles, the ring of stages, the kept reaches
// and any scratch.
template <typename Layer, const auto& kTiles, int kIndex>
struct TiledProduct : Layer {
  static constexpr const auto& kAllTiles = kTiles;
  static constexpr Tile kTile = kTiles[kIndex];
  static constexpr int kThreads = kTile.threads();
  static constexpr int kResident = kTile.resident;
  static constexpr int kRun = std::min(Layer::kRun, kTile.columns / kTile.warps_across / 4);
  static constexpr int kRingAt = 2 * kTile.columns * kChunk;

  constexpr explicit TiledProduct(const Layer& layer) : Layer(layer), grid(layer, kTile) {}
  constexpr int64_t blocks() const { return grid.blocks; }
  constexpr bool has_whole_runs() const { return this->columns % kRun == 0; }
  constexpr int reaches_at() const { return kRingAt + grid.ring_bytes; }
  constexpr int scratch_at() const { return reaches_at() + grid.kept_reaches * int{sizeof(Reach)}; }
  constexpr size_t shared_bytes() const { return scratch_at(); }

  Grid grid;
};

template <int kIndex>
struct ByteProduct : TiledProduct<ByteLayer, kByteTiles, kIndex> {
  using TiledProduct<ByteLayer, kByteTiles, kIndex>::TiledProduct;

  // Otherwise the codes wait in the scratch for a loop that takes any tail and any columns.
  constexpr bool stores_directly() const {
    return this->has_whole_runs() && (this->output.tail.is_empty() || this->output.tail.is_sum());
  }
  constexpr size_t shared_bytes() const {
    constexpr Tile kOwn = kByteTiles[kIndex];
    return this->scratch_at() + (stores_directly() ? 0 : kOwn.rows * kOwn.columns);
  }
};

template <int kIndex>
struct Int16Product : TiledProduct<Int16Layer, kInt16Tiles, kIndex> {
  using TiledProduct<Int16Layer, kInt16Tiles, kIndex>::TiledProduct;
};

template <int kIndex>
struct RealProduct : TiledProduct<RealLayer, kRealTiles, kIndex> {
  using TiledProduct<RealLayer, kRealTiles, kIndex>::TiledProduct;
};

template <int kIndex>
struct GeneralProduct : TiledProduct<GeneralLayer, kGeneralTiles, kIndex> {
  using TiledProduct<GeneralLayer, kGeneralTiles, kIndex>::TiledProduct;

  // Of the sums in the scratch, in words. A half-warp writes four rows, to different banks.
  static constexpr int kPitch = kGeneralTiles[kIndex].columns + 8;

  constexpr size_t shared_bytes() const {
    constexpr Tile kOwn = kGeneralTiles[kIndex];
    return this->scratch_at() + kOwn.rows * kPitch * 4;
  }
};

template <typename Kernel>
concept ByWarpgroups = Kernel::kTile.by_warpgroups;

// A variant of a kernel with each of its tiles.
template <template <int> typename Kernel, size_t... kIndices>
std::variant<Kernel<kIndices>...> EachOf(std::index_sequence<kIndices...>);
template <template <int> typename Kernel, const auto& kTiles>
using WithTiles = decltype(EachOf<Kernel>(std::make_index_sequence<std::size(kTiles)>()));

using ByteProducts = WithTiles<ByteProduct, kByteTiles>;
using Int16Products = WithTiles<Int16Product, kInt16Tiles>;
using RealProducts = WithTiles<RealProduct, kRealTiles>;
using GeneralProducts = WithTiles<GeneralProduct, kGeneralTiles>;

}  // namespace octavo::cuda
