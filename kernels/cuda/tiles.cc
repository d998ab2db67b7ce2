#include "kernels/cuda/tiles.h"

#include <cmath>

namespace octavo::cuda {
namespace {

// In cycles of one multiprocessor.
constexpr double kMacsPerCycle = 2600;
constexpr double kL2BytesPerCycle = 40;
constexpr double kSharedBytesPerCycle = 128;
constexpr double kInstructionsPerCycle = 90;  // Of single threads.
constexpr double kWarpCyclesPerInstruction = 2.5;
constexpr double kMemoryLatency = 700;

// Instructions of a thread.
constexpr double kPrologue = 400;
constexpr double kPerOutput = 9;

// A multiprocessor is bound either by the sum of its blocks' work, or by how long one takes alone
// times the number that must wait for each other.
double EstimateCycles(const Tile& tile, const Grid& grid, size_t shared_bytes,
                      const DeviceTraits& traits) {
  const int64_t blocks = DivideUp(grid.blocks, traits.multiprocessors);
  const int64_t resident = std::clamp<int64_t>(
      static_cast<int64_t>(traits.shared_bytes / shared_bytes), 1, tile.resident);
  const double outputs = tile.rows * tile.columns;
  const double fragment_bytes =
      tile.depth * (tile.rows * tile.warps_across + tile.columns * tile.warps_down);
  const double step =
      std::max({outputs * tile.depth / kMacsPerCycle, tile.stage_bytes() / kL2BytesPerCycle,
                (fragment_bytes + tile.stage_bytes()) / kSharedBytesPerCycle});
  const double instructions = kPrologue * tile.threads() + kPerOutput * outputs;
  const double together = grid.steps * step + instructions / kInstructionsPerCycle;
  const double alone = kMemoryLatency +
                       grid.steps * std::max(step * 1.3, kMemoryLatency / (tile.stages - 1)) +
                       kWarpCyclesPerInstruction *
                           (kPrologue + kPerOutput * outputs * tile.warps_deep / tile.threads());
  return std::hypot(together * static_cast<double>(blocks),
                    alone * static_cast<double>(DivideUp(blocks, resident)));
}

template <template <int> typename Kernel, typename Layer, size_t... kIndices>
Command Choose(const Layer& layer, const DeviceTraits& traits,
               std::index_sequence<kIndices...> /*all*/) {
  Command best;
  double least = INFINITY;
  const auto consider = [&](const auto& kernel, int index) {
    if (kernel.shared_bytes() > traits.shared_bytes) return;
    const double time = traits.tile == index ? 0
                                             : EstimateCycles(kernel.kTile, kernel.grid,
                                                              kernel.shared_bytes(), traits);
    if (time >= least) return;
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
