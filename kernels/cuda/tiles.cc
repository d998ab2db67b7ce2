#include "kernels/cuda/tiles.h"

#include <cmath>

namespace octavo::cuda {
namespace {

// In cycles of one multiprocessor. They were fitted to half of 403 products timed on an H100, and
// are no rates of the hardware, whose units overlap. On the other half, the chosen tile took 3%
// longer than the best on average, and 36% at worst.
constexpr double kMacsPerCycle = 5400;
constexpr double kWarpgroupMacsPerCycle = 15000;
constexpr double kBytesPerCycle = 71;
constexpr double kCyclesPerOutput = 0.069;
constexpr double kCyclesPerThread = 2.5;
constexpr double kStepLatency = 300;
constexpr double kOutputLatency = 5.8;  // For each of a lane's sums.

// The work of a multiprocessor's tiles, and the latency of those that must wait for each other.
double EstimateCycles(const Tile& tile, const Grid& grid, bool has_whole_runs, int64_t resident,
                      const DeviceTraits& traits) {
  const int64_t tiles = DivideUp(grid.tiles, traits.multiprocessors);
  const double outputs = tile.rows * tile.columns;
  const double step =
      outputs * tile.depth / (tile.by_warpgroups ? kWarpgroupMacsPerCycle : kMacsPerCycle) +
      tile.stage_bytes() / kBytesPerCycle;
  const double work = grid.steps * step + kCyclesPerOutput * outputs * (has_whole_runs ? 1 : 2) +
                      kCyclesPerThread * tile.threads();
  return work * static_cast<double>(tiles) +
         kStepLatency * grid.steps * static_cast<double>(DivideUp(tiles, resident)) +
         kOutputLatency * outputs * tile.warps_deep / tile.threads();
}

template <typename... Kernels>
Command Choose(const auto& layer, const DeviceTraits& traits, std::variant<Kernels...>* /*all*/) {
  constexpr size_t kReservedBytes = 1024;  // Of shared memory, for each block.
  // With fewer tiles for each block, the hardware shares them out more evenly.
  constexpr uint32_t kLeastTilesToPersist = 4;
  Command best;
  double least = INFINITY;
  int index = 0;
  const auto consider = [&]<typename Kernel>(Kernel kernel) {
    const bool is_asked_for = traits.tile == index++;
    const auto resident = static_cast<uint32_t>(std::min<size_t>(
        (traits.shared_bytes + kReservedBytes) / (kernel.shared_bytes() + kReservedBytes),
        Kernel::kResident));
    if (resident == 0 || (ByWarpgroups<Kernel> && !traits.has_warpgroups)) return;
    const uint32_t blocks = resident * traits.multiprocessors;
    if (Kernel::kTile.persists && kernel.grid.tiles >= kLeastTilesToPersist * blocks)
      kernel.grid.blocks = blocks;
    const double time = is_asked_for ? 0
                                     : EstimateCycles(Kernel::kTile, kernel.grid,
                                                      kernel.has_whole_runs(), resident, traits);
    if (time >= least) return;
    least = time;
    best = kernel;
  };
  (consider(Kernels(layer)), ...);
  return best;
}

}  // namespace

Command ChooseTile(const ByteLayer& layer, const DeviceTraits& traits) {
  return Choose(layer, traits, static_cast<ByteProducts*>(nullptr));
}

Command ChooseTile(const Int16Layer& layer, const DeviceTraits& traits) {
  return Choose(layer, traits, static_cast<Int16Products*>(nullptr));
}

Command ChooseTile(const RealLayer& layer, const DeviceTraits& traits) {
  return Choose(layer, traits, static_cast<RealProducts*>(nullptr));
}

Command ChooseTile(const GeneralLayer& layer, const DeviceTraits& traits) {
  return Choose(layer, traits, static_cast<GeneralProducts*>(nullptr));
}

}  // namespace octavo::cuda
