// Small seeded models against the reference.

#include <atomic>
#include <thread>

#include "support/error.h"
#include "tests/cuda/cases.h"
#include "tests/cuda/check/check.h"
#include "tests/cuda/float_cases.h"
#include "tests/cuda/layer_cases.h"
#include "tests/cuda/networks.h"

namespace octavo::testing {

int CheckKernels() {
  int taken = 0;
  int wrong = 0;
  const auto check = [&](const KernelCase& test, std::optional<int> tile = {}) {
    // Each tensor has its own allocation, so that compute-sanitizer sees its ends.
    GpuRunner runner(test.model, [&](cuda::DeviceTraits& traits) {
      traits.tile = tile;
      if (tile) traits.multiprocessors = 1;  // So that a block takes several tiles.
      if (taken % 2 == 0) traits.launch_bytes = 0;
      traits.packs_tensors = false;
    });
    if (!runner.is_on_gpu()) return;
    ++taken;
    const std::vector<Bytes> outputs = Invoke(runner, test.inputs);
    Runner reference(test.model, RunOptions{"reference"});
    if (HaveSameBits(*test.model, outputs, Invoke(reference, test.inputs))) return;
    ++wrong;
    fmt::print("DIFFERS: {}, tile {}; {}\n", test.description, tile.value_or(-1),
               CompareWithReference(test, outputs));
  };
  constexpr int kTiles = std::size(cuda::kByteTiles);
  for (uint32_t seed = 0; seed < 120; ++seed) {
    for (const KernelFamily family : kKernelFamilies) check(MakeKernelCase(family, seed));
    for (uint32_t i = 3 * seed; i < 3 * seed + 3; ++i) {
      check(MakeExtraCase(i));
      check(MakeFloatCase(i));
      check(MakeFloatCase(i * kFloatCaseKinds + i % 2), i / 2 % 4);  // Attention, and rows.
      check(MakeLayerCase(i), i / 3 % kTiles);
      check(MakeWideLayerCase(i), i / 3 % kTiles);
    }
  }
  check(MakeDeepCase());
  for (const TiledCase& tiled : MakeTiledCases()) check(tiled.test, tiled.tile);
  fmt::print("{} small models ran on the GPU, and {} differ from the reference.\n", taken, wrong);
  return wrong;
}

// Through the back end as users get it, with its self-test.
int CheckThreads() {
  const OwnedModel model = MakeMobileNetV2(2, 32);
  std::atomic<int> wrong = 0;
  const auto run = [&](int32_t first) {
    try {
      Runner runner(model, RunOptions{"cuda:0"});
      Runner reference(model, RunOptions{"auto"});
      for (int32_t i = first; i < first + 12; ++i) {
        const std::vector<Bytes> inputs = {SeededBytes(runner.input(0).size(), i)};
        wrong += Invoke(runner, inputs) != Invoke(reference, inputs) ||
                 runner.prepared().steps()[0].backend->name != std::string_view("cuda");
      }
    } catch (const Error& error) {
      ++wrong;
      fmt::print("FAILS: {}\n", error.what());
    }
  };
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 4; ++i) threads.emplace_back(run, i);
  }
  fmt::print("Four threads ran a network at once, and {} runs differ.\n", wrong.load());
  return wrong;
}

}  // namespace octavo::testing
