// Layers and what fuses into them, on an emulated device.

#include <random>

#include "kernels/cuda/kernels/bytes.h"
#include "kernels/cuda/linear_sum.h"
#include "runtime/ops/all.h"
#include "tests/cuda/cases.h"
#include "tests/cuda/commands.h"
#include "tests/cuda/layer_cases.h"
#include "tests/cuda/networks.h"
#include "tests/cuda/trial.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

constexpr int kTiles = std::size(cuda::kByteTiles);

void CompareLayers(uint32_t count) {
  std::set<std::string_view> seen;
  for (uint32_t seed = 0; seed < count; ++seed) {
    const KernelCase test = MakeLayerCase(seed);
    Trial trial(test.model);
    trial.device.settings.packs_tensors = false;
    trial.device.settings.tile = seed / 3 % kTiles;
    CHECK_MESSAGE((trial.AllOnDevice() && trial.Agrees(test.inputs)), "seed ", seed, ": ",
                  test.description);
    for (const size_t index : trial.device.commands_seen) seen.insert(KernelName(index));
  }
  for (const char* name : {"ByteMap", "ByteSum", "ByteDepthwise", "DepthwiseStrip<1>",
                           "DepthwiseStrip<2>", "ThinProduct", "Unfold"})
    CHECK_MESSAGE(seen.contains(name), std::string(name));
}

TEST_CASE("layers with their tails give the reference's bits") {
  CompareLayers(2 * kLayerKinds * kTailKinds);
}

TEST_CASE("many more layers with their tails do" * doctest::test_suite("full")) {
  CompareLayers(5000);
}

TEST_CASE("every tile gives the reference's bits, with its ring of stages full") {
  for (const DataType type : {DataType::kInt8, DataType::kInt16}) {
    const KernelCase test = MakeTiledCase(type);
    const bool bytes = type == DataType::kInt8;
    for (int tile = 0; tile < (bytes ? kTiles : std::ssize(cuda::kGeneralTiles)); ++tile) {
      Trial trial(test.model);
      trial.device.settings.tile = tile;
      CHECK_MESSAGE(trial.Agrees(test.inputs), "tile ", tile);
      CHECK(KernelName(trial.device.recordings[0].back().index()) ==
            fmt::format("{}Product<{}>", bytes ? "Byte" : "General", tile));
    }
  }
}

TEST_CASE("a GPU with little shared memory gets tiles that fit it") {
  Trial trial(MakeResNet50(32, 224));
  trial.device.settings.shared_bytes = size_t{64} << 10;  // As on Turing.
  trial.device.skip_launches = true;
  CHECK(trial.runner.interpreter().Invoke().ok());
}

TEST_CASE("ResNet-50 launches one kernel for each layer, and none for an add") {
  Trial trial(MakeResNet50(1, 224));
  trial.device.skip_launches = true;
  trial.runner.Invoke();
  int products = 0;
  int adds = 0;
  for (const cuda::Command& command : trial.device.recordings[0]) {
    const cuda::ByteLayer* layer = AsByteLayer(command);
    products += layer != nullptr;
    adds += layer != nullptr && layer->output.tail.is_sum();
  }
  CHECK(products == 54);
  CHECK(adds == 16);
  // The others unfold the image, pool and take the mean.
  CHECK(trial.device.recordings[0].size() == 54 + 3);
}

// Nearly all adds must find factors, or they fall to a table of 64 kB. Every fourth has scales in
// a ratio of powers of two, and so many ties.
void CheckLinearSums(int count) {
  std::mt19937 random(1);
  int fitted = 0;
  for (int i = 0; i < count; ++i) {
    Graph graph;
    const auto tensor = [&](const char* name) {
      const auto steps =
          static_cast<float>(i % 4 == 0 ? 1 << random() % 3 : 100000 + random() % 300000);
      return Tensor{name, DataType::kInt8, {1}, {{steps / 64}, {static_cast<int8_t>(random())}}};
    };
    const std::vector operands = {AddInput(graph, tensor("a")), AddInput(graph, tensor("b"))};
    graph.outputs = {AddNode(graph, i % 3 == 0 ? ops::kSub : ops::kAdd, operands, tensor("sum"))};
    const ops::QuantizedBinary function = ops::ReadQuantizedBinary(Compile(graph)->node(0));
    const auto sum = cuda::FitLinearSum(function, /*own_is_left=*/true);
    if (!sum) continue;
    ++fitted;
    int wrong = 0;
    for (int32_t a = -128; a < 128; ++a) {
      for (int32_t b = -128; b < 128; ++b)
        wrong += static_cast<int8_t>(cuda::AddBytes(*sum, a, b)) != function(a, b);
    }
    CHECK_MESSAGE(wrong == 0, "add ", i);
  }
  MESSAGE(fitted, " of ", count, " fitted");
  CHECK(fitted >= count * 99 / 100);
}

TEST_CASE("a linear sum gives an add's bits for all pairs") { CheckLinearSums(100); }

TEST_CASE("so do many more linear sums" * doctest::test_suite("full")) { CheckLinearSums(4000); }

}  // namespace
}  // namespace octavo::testing
