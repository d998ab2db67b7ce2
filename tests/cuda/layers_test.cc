// Layers and what fuses into them, on an emulated device.

#include <random>

#include "kernels/cuda/kernels/epilogue.h"
#include "kernels/cuda/linear_sum.h"
#include "kernels/cuda/tiles.h"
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

// With one multiprocessor, a block takes several tiles.
void CompareLayers(KernelCase (*make)(uint32_t), uint32_t count,
                   std::initializer_list<const char*> kernels) {
  std::string seen;
  for (uint32_t seed = 0; seed < count; ++seed) {
    const KernelCase test = make(seed);
    Trial trial(test.model);
    trial.device.settings.packs_tensors = false;
    trial.device.settings.multiprocessors = 1;
    trial.device.settings.tile = seed / 3 % kTiles;
    CHECK_MESSAGE((trial.AllOnDevice() && trial.Agrees(test.inputs)), "seed ", seed, ": ",
                  test.description);
    for (const size_t index : trial.device.commands_seen) seen += " " + KernelName(index);
  }
  for (const std::string name : kernels) CHECK_MESSAGE(seen.find(" " + name) != seen.npos, name);
}

TEST_CASE("layers with their tails give the reference's bits") {
  CompareLayers(
      MakeLayerCase, 2 * kLayerKinds * kTailKinds,
      {"ByteMap", "ByteSum", "DepthwisePixel<ByteOutput>", "DepthwiseStrip<ByteOutput, 1>",
       "DepthwiseStrip<ByteOutput, 2>", "ThinProduct", "Unfold"});
}

TEST_CASE("layers from int16 or to float give the reference's bits") {
  CompareLayers(MakeWideLayerCase, 150,
                {"Int16Product", "RealProduct", "GeneralProduct", "DepthwisePixel<Int16Output>",
                 "DepthwiseStrip<Int16Output, 1>", "DepthwiseStrip<Int16Output, 2>"});
}

TEST_CASE("many more layers of both kinds do" * doctest::test_suite("full")) {
  CompareLayers(MakeLayerCase, 5000, {});
  CompareLayers(MakeWideLayerCase, 2000, {});
}

TEST_CASE("every tile gives the reference's bits, with its ring of stages full") {
  for (const auto& [test, kernel, tile] : MakeTiledCases()) {
    Trial trial(test.model);
    trial.device.settings.multiprocessors = 1;
    trial.device.settings.tile = tile;
    CHECK_MESSAGE(trial.Agrees(test.inputs), kernel);
    CHECK(KernelName(trial.device.recordings[0].back().index()) == kernel);
  }
}

// Each sum is one whose product lies at or beside a tie.
TEST_CASE("the folded rescales give the scalar definitions' results") {
  std::mt19937 random(1);
  const auto between = [&](int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  int wrong = 0;
  for (int i = 0; i < 200000; ++i) {
    const auto right = static_cast<int32_t>(between(1, 31));
    const int64_t fractions[] = {0, 1 << 30, INT32_MAX, between(1, INT32_MAX),
                                 between(1 << 30, INT32_MAX)};
    const Multiplier multiplier{static_cast<int32_t>(fractions[i % 5]), -right};
    const double tie =
        (static_cast<double>(between(-3, 2) * (i % 2 == 0 ? 1 : between(1, 90))) + 0.5) /
        std::max(multiplier.real(), 0x1p-40);
    const int32_t total = SaturateToInt32(static_cast<int64_t>(tie) + between(-3, 3));
    const auto sum = static_cast<int32_t>(between(-(1 << 30), 1 << 30));
    const int64_t offset = int64_t{total} - sum;
    const auto zero_point = static_cast<int32_t>(between(-128, 127));
    const auto expected = [&](int32_t zero) {
      return OutputCodes{zero, {-128, 127}}.ToCode(Rescale(total, multiplier));
    };
    const cuda::FoldedChannel plain = cuda::FoldForByte(offset, multiplier, false);
    const cuda::FoldedChannel rectified = cuda::FoldForByte(offset, multiplier, true);
    wrong += static_cast<int8_t>(cuda::ToBytes<false>({sum}, {plain}, zero_point)) !=
             expected(zero_point);
    wrong += static_cast<int8_t>(cuda::ToBytes<true>({sum}, {rectified}, -128)) != expected(-128);
    wrong += cuda::RescaleToInt16(sum >> 8, sum & 255, cuda::FoldForInt16(offset, multiplier)) !=
             RescaleWide(total, multiplier);
  }
  CHECK(wrong == 0);
}

template <typename Layer>
bool FitsTuring(int32_t depth, int32_t columns) {
  const cuda::DeviceTraits turing = {40, size_t{64} << 10};
  Layer layer = {};
  layer.data.count = layer.weights.count = layer.problems = layer.rows = 1;
  layer.columns = columns;
  layer.depth = depth;
  layer.gathering.form = cuda::Gathering::Form::kWindow;
  const auto fits = [&]<typename Kernel>(const Kernel& kernel) {
    if constexpr (std::is_base_of_v<Layer, Kernel> && requires { kernel.grid; })
      return !cuda::ByWarpgroups<Kernel> && kernel.shared_bytes() <= turing.shared_bytes;
    return false;
  };
  return std::visit(fits, cuda::ChooseTile(layer, turing));
}

TEST_CASE("every kind of product has a tile for the oldest GPU, when it needs the most memory") {
  constexpr int32_t kDepth = cuda::Grid::kMostKeptReaches * cuda::kChunk;
  CHECK(FitsTuring<cuda::ByteLayer>(kDepth, 7));
  CHECK(FitsTuring<cuda::Int16Layer>(kDepth, 8));
  CHECK(FitsTuring<cuda::RealLayer>(kDepth, 8));
  CHECK(FitsTuring<cuda::GeneralLayer>(kDepth, 7));
}

TEST_CASE("a window too deep to keep its reaches gives the reference's bits") {
  const KernelCase test = MakeDeepCase();
  CHECK(Trial(test.model).Agrees(test.inputs));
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
