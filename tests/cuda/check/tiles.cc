// Times each launch of a model, and each product with every tile. The estimates in
// kernels/cuda/tiles.cc are fitted to the table of the two networks.

#include "kernels/cuda/tiles.h"

#include <map>

#include "kernels/cuda/step.h"
#include "support/error.h"
#include "tests/cuda/cases.h"
#include "tests/cuda/check/check.h"
#include "tests/cuda/networks.h"

namespace octavo::testing {
namespace {

// Of one launch among many in a graph. Its operands are then in L2 if they fit.
double Microseconds(cuda::Queue& queue, const cuda::Command& command) {
  constexpr int kLaunches = 20;
  std::unique_ptr<cuda::Recording> recording;
  Require(queue.Record(std::vector(kLaunches, command), recording));
  return 1000.0 / kLaunches * MedianMilliseconds(0, [&] {
           Require(queue.Replay(*recording));
           Require(queue.Wait());
         });
}

template <typename Layer>
std::string Describe(const Layer& layer) {
  bool adds = false;
  if constexpr (requires { layer.output.tail; }) adds = layer.output.tail.is_sum();
  return fmt::format("{:>7} {:>4} {:>4} {} {}", layer.rows, layer.columns, layer.depth,
                     layer.gathering.form == cuda::Gathering::Form::kPointwise ? '-' : 'w',
                     adds ? '+' : '-');
}

// Prints the time with each tile, and gives the least.
template <typename Kernel>
double TimeEachTile(cuda::Queue& queue, const Kernel& kernel) {
  cuda::DeviceTraits traits = cuda::Gpu(0).traits();
  double least = INFINITY;
  fmt::print("{} ", Describe(kernel));
  for (int tile = 0; tile < std::ssize(Kernel::kAllTiles); ++tile) {
    if (Kernel::kAllTiles[tile].by_warpgroups && !traits.has_warpgroups) continue;
    traits.tile = tile;
    const cuda::Command variant = cuda::ChooseTile(kernel, traits);
    const double time = Microseconds(queue, variant);
    least = std::min(least, time);
    fmt::print("{:6.1f}{}", time, std::holds_alternative<Kernel>(variant) ? '*' : ' ');
  }
  fmt::print("\n");
  return least;
}

// Prints the time with each size of team.
template <typename Kernel>
void TimeEachTeam(cuda::Queue& queue, const std::string& kind, const Kernel& kernel) {
  fmt::print("  {}, by warps in a team:", kind);
  for (Kernel variant = kernel; const int shift : {0, 1, 2, 3}) {
    variant.teams.shift = shift;
    if (variant.teams.warps() > Kernel::kWarps) continue;
    if constexpr (requires { Kernel::kWarpLength; }) {
      if (variant.warp_length() > Kernel::kWarpLength) continue;
    }
    fmt::print("  {}: {:.1f}{}", 1 << shift, Microseconds(queue, variant),
               shift == kernel.teams.shift ? "*" : "");
  }
  fmt::print("\n");
}

// From pinned memory to pinned memory.
void TimeOverlaps(const char* name, const OwnedModel& model, int32_t batch) {
  const Bytes image = SeededBytes(model->tensor(model->inputs()[0]).bytes(), 0);
  std::shared_ptr<void> memory;
  Require(cuda::Gpu(0).Allocate(2 * image.size(), cuda::MemoryKind::kPinnedHost, memory));
  auto* const input = static_cast<std::byte*>(memory.get());
  std::ranges::copy(image, input);
  const cuda::RunRequest request{[&](TensorId id) {
    return cuda::Place{id == model->inputs()[0] ? input : input + image.size()};
  }};
  fmt::print("{}, batch {}, in ms by slices, with kernels apart and overlapped:", name, batch);
  for (int slices = 1; slices <= std::min(batch, 8); slices *= 2) {
    fmt::print("  {}:", slices);
    for (const bool overlaps : {false, true}) {
      const GpuRunner runner(model, [&](cuda::DeviceTraits& traits) {
        traits.slice_bytes = 1;
        traits.most_slices = slices;
        traits.overlaps_kernels &= overlaps;
      });
      const auto run = [&] { Require(cuda::RunStep(runner.prepared().steps()[0], request)); };
      fmt::print(" {:.3f}", MedianMilliseconds(0.05, run));
    }
  }
  fmt::print("\n");
}

}  // namespace

void TimeLaunches(const std::string& name, const OwnedModel& model,
                  const std::vector<int32_t>& extents) {
  struct Total {
    int launches = 0;
    double microseconds = 0;
  };
  GpuRunner runner(model, [](cuda::DeviceTraits& traits) { traits.most_slices = 1; });
  if (!extents.empty()) runner.SetExtents(extents);
  Invoke(runner, InputsFor(runner.model()));
  std::unique_ptr<cuda::Queue> queue;
  Require(cuda::Gpu(0).MakeQueue(cuda::Gpu(0).traits(), queue));
  std::map<std::string, double> known;  // The least time of each product.
  std::map<std::string, Total> others;
  double chosen = 0;
  double least = 0;
  for (const cuda::Command& command : runner.last_recording()) {
    const double time = Microseconds(*queue, command);
    const auto add = [&](const auto& kernel) {
      if constexpr (requires { kernel.grid; }) {
        const auto [entry, is_new] = known.try_emplace(Describe(kernel));
        if (is_new) entry->second = TimeEachTile(*queue, kernel);
        chosen += time;
        least += entry->second;
      } else {
        std::string kind = KernelName(command.index());
        if constexpr (requires { +kernel.length; }) kind += fmt::format(" of {}", kernel.length);
        if constexpr (requires { kernel.measures_norms(); })
          kind += kernel.measures_norms() ? " with a norm" : "";
        if constexpr (requires { kernel.teams; }) {
          if (!others.contains(kind)) TimeEachTeam(*queue, kind, kernel);
        }
        ++others[kind].launches;
        others[kind].microseconds += time;
      }
    };
    std::visit(add, command);
  }
  fmt::print("{}: products {:.0f} us, or {:.0f} with the best tiles", name, chosen, least);
  for (const auto& [kind, total] : others)
    fmt::print("; {} x {} {:.0f}", total.launches, kind, total.microseconds);
  fmt::print("\n");
}

void TimeTiles() {
  fmt::print(
      "Microseconds for rows, columns, depth, w if windowed, + if it adds. * marks the default.\n");
  for (const DataType type : {DataType::kInt8, DataType::kInt16}) {
    fmt::print("{:22}", Name(type));
    for (const cuda::Tile& tile : type == DataType::kInt8
                                      ? std::span<const cuda::Tile>(cuda::kByteTiles)
                                      : cuda::kInt16Tiles)
      fmt::print(" {}x{}x{}{}", tile.rows, tile.columns, tile.depth, tile.by_warpgroups ? "g" : "");
    fmt::print("\n");
    for (const int32_t batch : {1, 8, 32, 128}) {
      for (const auto& [name, make] : kNetworks) {
        TimeLaunches(fmt::format("{} {} batch {}", name, Name(type), batch),
                     make(batch, 224, type));
      }
    }
  }
}

void TimeSlices() {
  for (const auto& [name, make] : kNetworks) {
    for (const int32_t batch : {1, 8, 32, 128})
      TimeOverlaps(name, make(batch, 224, DataType::kInt8), batch);
  }
}

}  // namespace octavo::testing
