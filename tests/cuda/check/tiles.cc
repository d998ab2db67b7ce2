// Times each launch of the two networks, and each product with every tile. The estimates in
// kernels/cuda/tiles.cc should agree with this table.

#include "kernels/cuda/tiles.h"

#include <map>

#include "support/error.h"
#include "tests/cuda/cases.h"
#include "tests/cuda/check/check.h"
#include "tests/cuda/networks.h"

namespace octavo::testing {
namespace {

// Of one launch among many in a graph. Its operands are then in L2 if they fit.
double Microseconds(cuda::Queue& queue, const cuda::Command& command) {
  constexpr int kLaunches = 40;
  std::unique_ptr<cuda::Recording> recording;
  Require(queue.Record(std::vector(kLaunches, command), recording));
  return 1000.0 / kLaunches * MedianMilliseconds(0, [&] {
           Require(queue.Replay(*recording));
           Require(queue.Wait());
         });
}

std::string Describe(const cuda::ByteLayer& layer) {
  return fmt::format("{:>7} {:>4} {:>4} {} {}", layer.rows, layer.columns, layer.depth,
                     layer.ys != nullptr ? 'w' : '-', layer.output.tail.is_sum() ? '+' : '-');
}

void TimeNetwork(const char* name, const OwnedModel& model) {
  GpuRunner runner(model, [](cuda::DeviceTraits& traits) { traits.most_slices = 1; });
  Invoke(runner, {SeededBytes(runner.input(0).size(), 0)});
  std::unique_ptr<cuda::Queue> queue;
  Require(cuda::Gpu(0).MakeQueue(cuda::Gpu(0).traits(), queue));
  std::map<std::string, std::pair<double, double>> known;  // The chosen tile's time, and the least.
  std::map<size_t, double> others;                         // By index in cuda::Command.
  double chosen = 0;
  double least = 0;
  for (const cuda::Command& command : runner.last_recording()) {
    const cuda::ByteLayer* layer = AsByteLayer(command);
    if (layer == nullptr) {
      others[command.index()] += Microseconds(*queue, command);
      continue;
    }
    const auto [entry, is_new] = known.try_emplace(Describe(*layer), 0, INFINITY);
    auto& [own, best] = entry->second;
    if (is_new) {
      fmt::print("{} ", entry->first);
      cuda::DeviceTraits traits = cuda::Gpu(0).traits();
      for (int tile = 0; tile < std::ssize(cuda::kByteTiles); ++tile) {
        traits.tile = tile;
        const cuda::Command variant = cuda::ChooseTile(*layer, traits);
        const double time = Microseconds(*queue, variant);
        best = std::min(best, time);
        if (variant.index() == command.index()) own = time;
        fmt::print("{:6.1f}{}", time, variant.index() == command.index() ? '*' : ' ');
      }
      fmt::print("\n");
    }
    chosen += own;
    least += best;
  }
  fmt::print("{}, batch {}: products {:.0f} us, or {:.0f} with the best tiles", name,
             model->tensor(model->inputs()[0]).shape[0], chosen, least);
  for (const auto& [index, time] : others) fmt::print("; {} {:.0f}", KernelName(index), time);
  fmt::print("\n");
}

void TimeOverlaps(const char* name, const OwnedModel& model, int32_t batch) {
  fmt::print("{}, batch {}, in ms by slices, with kernels apart and overlapped:", name, batch);
  for (int slices = 1; slices <= std::min(batch, 8); slices *= 2) {
    fmt::print("  {}:", slices);
    for (const bool overlaps : {false, true}) {
      GpuRunner runner(model, [&](cuda::DeviceTraits& traits) {
        traits.most_slices = slices;
        traits.overlaps_kernels &= overlaps;
      });
      Invoke(runner, {SeededBytes(runner.input(0).size(), 0)});
      fmt::print(" {:.3f}", MedianMilliseconds(0.1, [&] { runner.Invoke(); }));
    }
  }
  fmt::print("\n");
}

}  // namespace

int TimeTiles() {
  fmt::print(
      "Microseconds for rows, columns, depth, w if windowed, + if it adds. * marks the "
      "default.\n{:22}",
      "");
  for (const cuda::Tile& tile : cuda::kByteTiles)
    fmt::print(" {}x{}x{}/{}", tile.rows, tile.columns, tile.depth, tile.stages);
  fmt::print("\n");
  for (const int32_t batch : {1, 8, 32, 128}) {
    TimeNetwork("ResNet-50", MakeResNet50(batch, 224));
    TimeNetwork("MobileNetV2", MakeMobileNetV2(batch, 224));
  }
  for (const auto& [name, make] :
       {std::pair{"MobileNetV2", &MakeMobileNetV2}, {"ResNet-50", &MakeResNet50}}) {
    for (const int32_t batch : {1, 128})
      TimeOverlaps(name, make(batch, 224, DataType::kInt8), batch);
  }
  return 0;
}

}  // namespace octavo::testing
