// Holds every back end to the reference, and checks which of them takes each node.

#include <algorithm>
#include <thread>

#include "formats/read_model.h"
#include "graph/ir/summary.h"
#include "kernels/cpu/reference/reference.h"
#include "runtime/ops/all.h"
#include "support/error.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/evex_vnni.h"
#include "tests/kernels/tile_model.h"
#include "tests/support/graphs.h"
#include "tests/support/quantizing.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

// An int16 layer whose sums may pass 32 bits has only the vector epilogue. That needs wide
// rounding, a constant bias, and results that are sure to fit 30 bits before they are clamped.
bool NeedsScalarSums(const NodeView& node) {
  const int32_t channels = node.output(0).shape.last();
  const double reach = 0x1p22 * node.input(ops::kFilter).elements() / channels;
  const TensorView bias = node.input(ops::kBias);
  if (reach <= INT32_MAX) return false;
  if (!node.get(ops::kWideRounding) || (bias.present() && !bias.is_constant())) return true;
  for (int32_t c = 0; c < channels; ++c) {
    const double start =
        bias.present() ? std::abs(static_cast<double>(bias.values<int64_t>()[c])) : 0;
    if (std::ldexp(reach + start, ops::Multipliers(node)[c].shift) >= 0x1p30) return true;
  }
  return false;
}

// The only nodes of these cases that a tuned back end may leave to the reference.
bool MayDecline(const NodeView& node) {
  const Operator& op = node.op();
  const TensorView input = node.input(0);
  const bool wide = input.type == DataType::kInt16;
  const bool exact = op.family == &ops::kWeightedSumFamily || op.family == &ops::kMatMulFamily ||
                     op.family == &ops::kBinaryFamily || &op == &ops::kSoftmax;
  if (&op == &ops::kAdvance) return true;
  if (node.get(kStrict) && !exact) return !node.get(kFloat32Steps);
  if (ops::HasFloatSums(node)) {
    const TensorView bias = node.input(ops::kBias);
    return (bias.present() && !bias.is_constant()) ||
           (wide && node.input(ops::kFilter).elements() / node.output(0).shape.last() >= 512);
  }
  if (op.rule.weights != QuantizationRule::kNone) return wide && NeedsScalarSums(node);
  // For a copy of whole blocks, the reference's memcpy is the best there is.
  if (&op == &ops::kConcat) return input.shape.elements(0, node.get(ops::kAxis)) == 1;
  if (op.traits.moves_data)
    return ops::ReadWalk(node).rows() == 1 && ops::ReadWalk(node).row_step() == 1;
  // These have no vector kernel.
  if (&op == &ops::kMean) return input.shape.last() == 1;
  if (&op == &ops::kResizeBilinear) return wide || input.type == DataType::kUInt8;
  if (op.family == &ops::kArgExtremeFamily) return !input.is_quantized() || input.shape.last() < 16;
  return wide && (op.family == &ops::kUnaryFamily || &op == &ops::kSquaredDifference ||
                  &op == &ops::kPrelu);
}

// Gives how many of the cases were not left to the reference. A `complete` chain must take all that
// MayDecline does not excuse.
int CompareFamily(std::span<const Backend* const> chain, KernelFamily family, uint32_t count,
                  bool complete = false) {
  int taken = 0;
  for (uint32_t seed = 0; seed < count; ++seed) {
    const KernelCase test = MakeKernelCase(family, seed);
    Runner runner(test.model, PrepareOptions{.backends = chain,
                                             .threads = static_cast<int>(1 + seed % 3),
                                             .min_parallel_macs = 0});
    size_t declined = 0;
    for (const Step& step : runner.prepared().steps()) {
      if (step.backend != &reference::kBackend) continue;
      ++declined;
      CHECK_MESSAGE((!complete || MayDecline(test.model->node(step.first_node))),
                    "declined: ", test.description);
    }
    if (declined == runner.prepared().steps().size()) continue;
    ++taken;
    const std::string difference = CompareWithReference(test, Invoke(runner, test.inputs));
    CHECK_MESSAGE(difference.empty(),
                  fmt::format("family {} seed {}: {}", static_cast<int>(family), seed, difference));
  }
  return taken;
}

void CompareAll(const BackendChoice& backend, uint32_t count) {
  for (const KernelFamily family : kKernelFamilies) {
    const int taken = CompareFamily(backend.chain, family, count, IsTuned(backend));
    if (IsTuned(backend))
      CHECK_MESSAGE(taken > static_cast<int>(count * 3 / 4), "family ", static_cast<int>(family));
    if (backend.name == std::string_view("gemmlowp") && family == KernelFamily::kConv)
      CHECK(taken > static_cast<int>(count / 8));
  }
}

BACKEND_TEST_CASE("seeded kernels give the reference's bits") { CompareAll(backend, 200); }

TEST_CASE("many more seeded kernels give the reference's bits" * doctest::test_suite("full")) {
  for (const BackendChoice& backend : BackendChoices()) {
    if (backend.unavailable == nullptr && IsTuned(backend)) CompareAll(backend, 1500);
  }
}

TEST_CASE("the AMX kernels give the reference's bits on a model of the tiles") {
  const BackendChoice& vectors = *FindBackend("avx512");
  SKIP_UNLESS(vectors.unavailable == nullptr, vectors.unavailable);
  const std::array chain = {ModelledAmx(), &reference::kBackend};
  for (const KernelFamily family :
       {KernelFamily::kConv, KernelFamily::kFullyConnected, KernelFamily::kMatMul,
        KernelFamily::kRawSums, KernelFamily::kRowGroup, KernelFamily::kWide}) {
    const int64_t before = ModelledTileProducts();
    CompareFamily(chain, family, 200);
    CHECK(ModelledTileProducts() > before + 100);
  }
}

TEST_CASE("the AVX-VNNI kernels give the reference's bits when encoded for AVX-512") {
  const BackendChoice& wide = *FindBackend("avx512");
  SKIP_UNLESS(wide.unavailable == nullptr, wide.unavailable);
  const std::array chain = {EvexVnni(), &reference::kBackend};
  for (const KernelFamily family :
       {KernelFamily::kConv, KernelFamily::kDepthwise, KernelFamily::kFullyConnected,
        KernelFamily::kTransposeConv, KernelFamily::kMatMul, KernelFamily::kRawSums,
        KernelFamily::kThreeByThree, KernelFamily::kOneRow, KernelFamily::kAttention,
        KernelFamily::kRowGroup, KernelFamily::kCachedAttention, KernelFamily::kInPlace})
    CHECK(CompareFamily(chain, family, 200) > 150);
}

BACKEND_TEST_CASE("a run of 8-bit functions of one tensor is one table, with the same bits") {
  for (const DataType type : {DataType::kInt8, DataType::kUInt8}) {
    for (const bool keep_gate : {false, true}) {
      const int32_t low = RangeOf(type).min;
      Graph graph;
      const TensorId x = AddInput(graph, {"x", type, {256}, {{0.05F}, {low + 100}}});
      const TensorId three =
          AddConstant(graph, {"three", type, {}, {{0.03F}, {0}}}, std::vector<int8_t>{100});
      const TensorId sum =
          AddNode(graph, ops::kSub, {three, x}, {"sum", type, {}, {{0.06F}, {low + 90}}});
      const TensorId gate =
          AddNode(graph, ops::kLogistic, {sum}, {"gate", type, {}, {{0x1p-8F}, {low}}});
      graph.outputs = {
          AddNode(graph, ops::kMul, {x, gate}, {"y", type, {}, {{0.03F}, {low + 170}}})};
      if (keep_gate) graph.outputs.push_back(gate);
      Bytes codes(256);
      for (size_t i = 0; i < codes.size(); ++i) codes[i] = static_cast<std::byte>(i);
      Runner runner(Compile(graph), RunOptions{backend.name});
      CHECK(Invoke(runner, {codes}) == RunGraph(graph, {codes}));
      if (IsTuned(backend)) CHECK(runner.prepared().steps().size() == (keep_gate ? 2 : 1));
    }
  }
}

BACKEND_TEST_CASE("a function of constants alone does not end a run of tables") {
  Graph graph;
  const Tensor form{"x", DataType::kInt8, {200}, {{0.05F}, {3}}};
  const TensorId x = AddInput(graph, form);
  const TensorId one =
      AddConstant(graph, {"one", form.type, {1}, form.quantization}, std::vector<int8_t>{23});
  AddNode(graph, ops::kAdd, {x, one}, {"unused", form.type, {}, form.quantization});
  const TensorId two =
      AddNode(graph, ops::kAdd, {one, one}, {"two", form.type, {}, form.quantization});
  graph.outputs = {two, x};
  const Bytes codes(200, std::byte{7});
  Runner runner(Compile(graph), RunOptions{backend.name});
  CHECK(Invoke(runner, {codes}) == std::vector{Bytes{std::byte{43}}, codes});
}

BACKEND_TEST_CASE("a large batch goes through a run of layers image by image, with the same bits") {
  Net net;
  const TensorId narrow = net.Conv(net.Input({5, 30, 31, 3}), 8);
  const TensorId wide = net.Relu(net.Conv(narrow, 96));
  const TensorId mixed =
      net.Add(ops::kDepthwiseConv, {wide, net.Random({1, 3, 3, 96})}, {{ops::kSamePadding, true}});
  const Graph graph = net.Finish({net.Add(ops::kAdd, {net.Conv(mixed, 8), narrow})});
  const MemorySamples samples(graph, 2, 1);
  const Graph quantized = QuantizeBy(graph, "compensated_rounding = false", &samples).graph;
  const std::vector<Bytes> inputs = {ToBytes(samples.values[0][0])};
  for (const int threads : {1, 3}) {
    Runner runner(Compile(quantized), RunOptions{backend.name, threads});
    CHECK(Invoke(runner, inputs) == RunGraph(quantized, inputs));
    const auto steps = runner.prepared().steps();
    if (IsTuned(backend) && backend.name != std::string_view("amx"))
      CHECK(std::ranges::count(steps, 3, &Step::node_count) == 1);
  }
}

BACKEND_TEST_CASE("a strict softmax has the reference's bits, from near ties down to masks") {
  Net net;
  const Graph graph =
      net.Finish({net.Add(ops::kSoftmax, {net.Input({400, 101})}, {{kStrict, true}})});
  Floats values = RandomFloats(size_t{400} * 101, 1);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] *= std::ldexp(1.0F, static_cast<int>(i / 101 % 20) - 10);
  for (size_t i = 0; i < values.size(); i += 37) values[i] = i % 2 == 0 ? -1e9F : -INFINITY;
  Runner runner(Compile(graph), RunOptions{backend.name});
  CHECK(Invoke(runner, {ToBytes(values)}) == RunGraph(graph, {ToBytes(values)}));
}

BACKEND_TEST_CASE("a layer, its residual add, its norm and the next quantize are one step") {
  Net net;
  const TensorId x = net.Input({5, 40});
  const TensorId hidden = net.Add(ops::kGelu, {net.Dense(x, 70)});
  const TensorId sum = net.Add(ops::kAdd, {net.Dense(hidden, 40), x});
  const TensorId norm =
      net.Add(ops::kLayerNorm, {sum, net.Random({40}), net.Random({40})}, {{ops::kEpsilon, 1e-5F}});
  const Graph quantized =
      QuantizeBy(net.Finish({net.Dense(norm, 9), norm}), "extends = 'dynamic'").graph;
  Runner runner(Compile(quantized), RunOptions{backend.name});
  if (IsTuned(backend)) CHECK(runner.prepared().steps().size() == 4);

  Floats values = RandomFloats(200, 1);
  const std::vector<Bytes> finite = Invoke(runner, {ToBytes(values)});
  CHECK(finite == RunGraph(quantized, {ToBytes(values)}));
  // A value that is not finite spoils its own row, and no other.
  values[45] = NAN;
  values[85] = -INFINITY;
  const Floats expected = FromBytes<float>(finite[0]);
  const Floats found = FromBytes<float>(Invoke(runner, {ToBytes(values)})[0]);
  for (size_t i = 0; i < found.size(); ++i)
    CHECK((i / 9 == 1 || i / 9 == 2 ? std::isnan(found[i]) : found[i] == expected[i]));
}

BACKEND_TEST_CASE("a gated MLP takes no step but those of its layers, in either order") {
  for (const bool gate_first : {true, false}) {
    Net net;
    const TensorId x = net.Input({5, 40});
    const auto gate = [&] { return net.Add(ops::kSilu, {net.Dense(x, 70)}); };
    const TensorId first = gate_first ? gate() : net.Dense(x, 70);
    const TensorId second = gate_first ? net.Dense(x, 70) : gate();
    const TensorId mixed = net.Dense(net.Add(ops::kMul, {first, second}), 40);
    const Graph quantized =
        QuantizeBy(net.Finish({net.Add(ops::kAdd, {x, mixed})}), "extends = 'dynamic'").graph;
    Runner runner(Compile(quantized), RunOptions{backend.name});
    if (IsTuned(backend)) CHECK(runner.prepared().steps().size() == 4);  // With the first quantize.
    const std::vector<Bytes> inputs = {ToBytes(RandomFloats(200, 1))};
    CHECK(Invoke(runner, inputs) == RunGraph(quantized, inputs));
  }
}

// Layers large enough for that, with depths and channels that end in every kind of remainder.
std::vector<Graph> LargeLayers() {
  std::vector<Graph> graphs;
  for (const int32_t rows : {1, 3, 50}) {
    for (const int32_t depth : {1021, 1028, 1032}) {
      Net net;
      graphs.push_back(net.Finish({net.Dense(net.Input({rows, depth}), 500 + depth % 64)}));
    }
  }
  Net net;
  const Attributes window = {{ops::kSamePadding, true}, {ops::kStrides, Ints{2, 1}}};
  graphs.push_back(net.Finish({net.Conv(net.Input({1, 7, 6, 121}), 488, 3, window)}));
  return graphs;
}

BACKEND_TEST_CASE("4-bit weights stay 4 bits in memory, with the same bits") {
  SKIP_UNLESS(IsTuned(backend), "it packs no weights of its own");
  for (const Graph& graph : LargeLayers()) {
    const MemorySamples samples(graph, 2, 1);
    const std::vector<Bytes> inputs = {ToBytes(samples.values[0][0])};
    for (const char* type : {"int8", "int16"}) {
      const std::string recipe = fmt::format(
          "activations = '{}'\nweight_bits = 4\ncompensated_rounding = false\nestimator = 'minmax'",
          type);
      const Graph quantized = QuantizeBy(graph, recipe, &samples).graph;
      const OwnedModel model = Compile(quantized);
      Runner runner(
          model, PrepareOptions{.backends = backend.chain, .threads = 2, .min_parallel_macs = 0});
      CHECK(Invoke(runner, inputs) == RunGraph(quantized, inputs));
      const size_t packed = runner.memory_bytes() - runner.prepared().interpreter_bytes();
      CHECK(packed < model.bytes().size() * 3 / 2);
    }
  }
}

BACKEND_TEST_CASE("no layer of the corpus falls back") {
  SKIP_WITHOUT_SHARED();
  for (const std::string name : {"resnet8_int8", "resnet8_large_int8", "vww_int8", "kws_int8",
                                 "anomaly_int8", "resnet8_float", "vww_float", "kws_int16",
                                 "resnet8_int16", "mobilenet_v2_uint8", "deeplab_uint8"}) {
    const Runner runner(ReadModel(SharedPath("corpus/models/" + name + ".tflite")),
                        RunOptions{backend.name});
    for (const Step& step : runner.prepared().steps()) {
      const ModelNode node = runner.model().node(step.first_node);
      const std::string_view op = node.op().name;
      const bool is_product = op == "conv" || op == "fully_connected";
      CAPTURE(name);
      CAPTURE(std::string(node.name()));
      if (IsTuned(backend) &&
          (is_product || op == "depthwise_conv" || op == "add" || op == "average_pool")) {
        CHECK(step.backend != &reference::kBackend);
      } else if (backend.name == std::string_view("gemmlowp") && !name.ends_with("int16") &&
                 name != "vww_int8") {
        CHECK((step.backend == backend.chain[0]) == is_product);
      } else if (backend.name == std::string_view("reference")) {
        CHECK(step.backend == &reference::kBackend);
      }
    }
  }
}

}  // namespace
}  // namespace octavo::testing
