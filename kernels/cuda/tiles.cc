#include "kernels/cuda/tiles.h"

#include <cmath>

namespace octavo::cuda {
namespace {

double Estimate(const Tile& tile, const Grid& grid, const DeviceTraits& traits) {
  const double each = static_cast<double>(DivideUp(grid.blocks, traits.multiprocessors));
  const double depth = static_cast<double>(grid.steps) * tile.depth;
  const double outputs = tile.rows * tile.columns;
  return each * (depth * (tile.rows + tile.columns) / 40 + outputs / 10 + 200) + grid.steps * 100;
}

template <template <int> typename Kernel, typename Layer, size_t... kIndices>
Command Choose(const Layer& layer, const DeviceTraits& traits, std::index_sequence<kIndices...>) {
  Command best;
  double least = INFINITY;
  const auto consider = [&](const auto& kernel, int index) {
    const double time = traits.tile == index ? 0 : Estimate(kernel.kTile, kernel.grid, traits);
    if (time >= least || kernel.shared_bytes() > traits.shared_bytes) return;
    least = time;
    best = kernel;
  };
  (consider(Kernel<kIndices>(layer), kIndices), ...);
  return best;
}

}  // namespace

Command ChooseTile(const ByteLayer& layer, const DeviceTraits& traits) {
  return Choose<ByteProduct>(layer, traits, std::make_index_sequence<std::size(kByteTiles)>());
}

Command ChooseTile(const GeneralLayer& layer, const DeviceTraits& traits) {
  return Choose<GeneralProduct>(layer, traits,
                                std::make_index_sequence<std::size(kGeneralTiles)>());
}

}  // namespace octavo::cuda
