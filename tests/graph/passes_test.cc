#include <numeric>
#include <random>

#include "graph/edit/layer.h"
#include "graph/ir/check.h"
#include "graph/ir/values.h"
#include "support/error.h"
#include "tests/support/quantizing.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

// The operators after one pass, which must keep the results.
std::string After(void (*pass)(Graph&), const Graph& graph) {
  Graph changed = graph;
  pass(changed);
  passes::RemoveDeadNodes(changed);
  CHECK(WorstSqnr(Compare(graph, changed, MemorySamples(graph, 4, 1), {.layer_samples = 0})) > 100);
  return OperatorsOf(changed);
}

TEST_CASE("batch norms, bias adds, activations and pads fold into a layer") {
  Net net;
  const TensorId conv = net.Conv(net.Add(ops::kPad, {net.Input({1, 4, 4, 3})},
                                         {{ops::kAmounts, Ints{0, 0, 1, 0, 2, 1, 0, 0}}}),
                                 5, 3);
  const TensorId scaled =
      net.Add(ops::kMul, {net.Random({5}), net.Add(ops::kSub, {conv, net.Random({5})})});
  const TensorId relu = net.Relu(net.Add(ops::kAdd, {scaled, net.Random({1, 1, 5})}));
  CHECK(After(passes::FoldScalesAndShifts, net.Finish({relu})) == "pad conv clip");
  CHECK(After(passes::FoldActivations, net.Finish({relu})) == "pad conv sub mul add");
  CHECK(After(passes::FoldPads, net.Finish({relu})) == "conv sub mul add clip");
  CHECK(After(passes::FoldScalesAndShifts, net.Finish({relu, conv})) ==
        "pad conv sub mul add clip");
  CHECK(After(passes::FoldScalesAndShifts,
              net.Finish({net.Add(ops::kAdd, {net.Conv(relu, 3), net.Random({5, 1})})})) ==
        "pad conv clip conv add");
}

TEST_CASE("a stride moves up through a residual block, unless something reads every pixel") {
  for (const int32_t side : {6, 7}) {
    Net net;
    const TensorId input = net.Input({2, side, side + 3, 4});
    const TensorId branch = net.Conv(
        net.Add(ops::kConv, {input, net.Random({5, 3, 2, 4})}, {{ops::kSamePadding, true}}), 4);
    const TensorId sum = net.Relu(net.Add(ops::kAdd, {branch, input}));
    const auto strided = [&](int32_t stride) {
      return net.Add(ops::kConv, {sum, net.Random({3, 1, 1, 4})},
                     {{ops::kStrides, Ints{2, stride}}});
    };
    const std::vector<TensorId> ends = {strided(3), strided(3)};
    Graph graph = net.Finish(ends);
    CHECK(After(passes::HoistStrides, graph) == "conv conv max_pool add clip conv conv");
    passes::HoistStrides(graph);
    CHECK(graph[graph.nodes[0].outputs[0]].shape[2] == (side + 5) / 3);
    CHECK(After(passes::HoistStrides, net.Finish({ends[0], sum})) == "conv conv add clip conv");
    CHECK(After(passes::HoistStrides, net.Finish({ends[0], strided(2)})) ==
          "conv conv add clip conv conv");
  }
}

TEST_CASE("constants and identities fold away") {
  Net net;
  const TensorId same = net.Add(
      ops::kReshape, {net.Add(ops::kReshape, {net.Input({2, 3})}, {{ops::kShape, Ints{6}}})},
      {{ops::kShape, Ints{2, 3}}});
  const Graph graph =
      net.Finish({net.Add(ops::kMatMul, {same, net.Add(ops::kExp, {net.Random({3, 4})})})});
  CHECK(After(passes::FoldConstants, graph) == "reshape reshape matmul");
  CHECK(After(passes::RemoveIdentities, graph) == "exp matmul");
  CHECK(After([](Graph& own) { Simplify(own); }, graph) == "fully_connected");
}

TEST_CASE("duplicates merge by content, nested ones too, and outputs survive") {
  Net net;
  const TensorId x = net.Input({1024});
  Floats values = RandomFloats(1024, 5);
  const auto branch = [&] {
    return net.Add(ops::kTanh, {net.Add(ops::kMul, {x, net.Constant({1024}, values)})});
  };
  const TensorId first = branch();
  const TensorId second = branch();
  values[512] += 1;  // Only the ends are hashed.
  const TensorId sum = net.Add(ops::kAdd, {net.Add(ops::kAdd, {first, second}), branch()});
  CHECK(After(passes::MergeDuplicates, net.Finish({sum})) == "mul tanh add mul tanh add");
  CHECK(After(passes::MergeDuplicates, net.Finish({first, second})) == "mul tanh tanh");
}

TEST_CASE("a trained range is hoisted only past what nothing else reads") {
  Net net;
  const TensorId conv = net.Conv(net.Input({1, 4, 4, 2}), 3);
  const TensorId pooled =
      net.Add(ops::kMaxPool, {net.Relu(conv)}, {{ops::kWindowSize, Ints{2, 2}}});
  const TensorId result =
      net.FakeQuant(net.Add(ops::kReshape, {pooled}, {{ops::kShape, Ints{-1}}}), 0, 2.55F);
  for (const bool shared : {false, true}) {
    Graph graph = net.Finish(shared ? std::vector{result, pooled} : std::vector{result});
    passes::AbsorbTrainedRanges(graph);
    passes::HoistTrainedRanges(graph);
    CHECK(OperatorsOf(graph) == "conv clip max_pool reshape");
    CHECK(graph[conv].trained_range.has_value() != shared);
  }
}

TEST_CASE("a trained range holds where its node's inputs have none") {
  Net net;
  const TensorId x = net.Input({1, 3});
  const TensorId sum = net.Add(ops::kAdd, {x, net.FakeQuant(net.Input({3}), -1, 1)});
  const TensorId scaled = net.Add(ops::kFullyConnected, {x, net.Constant({1, 3}, {0, 0, 1})});
  const Graph graph =
      net.Finish({net.FakeQuant(net.Relu(sum), 0, 2.55F), net.FakeQuant(scaled, 0, 2.55F)});
  const std::vector<Bytes> inputs = {ToBytes(Floats{-5, 0.123F, 7}), ToBytes(Floats{0, 9, 0})};
  const std::vector<Bytes> found = RunGraph(QuantizeBy(graph, "extends = 'dynamic'").graph, inputs);
  const std::vector<Bytes> expected = RunGraph(graph, inputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    CHECK(std::ranges::equal(FromBytes<float>(found[i]), FromBytes<float>(expected[i]),
                             [](float a, float b) { return std::abs(a - b) < 1e-5F; }));
  }
}

TEST_CASE("a tensor with two quantized readers is quantized once, and integers are left alone") {
  Net net;
  const TensorId x = net.Input({1, 6});
  const TensorId whole = AddInput(net.graph, {"indices", DataType::kInt32, {2, 3}});
  const Attributes flat{{ops::kShape, Ints{6}}};
  const Graph graph = net.Finish({net.Dense(x, 3), net.Add(ops::kReshape, {x}, flat),
                                  net.Add(ops::kReshape, {whole}, flat, DataType::kInt32)});
  const MemorySamples samples(graph, 8, 1);
  const Graph quantized = QuantizeBy(graph, "", &samples).graph;
  CHECK(OperatorsOf(quantized) == "quantize fully_connected dequantize reshape dequantize reshape");
  CHECK(quantized.nodes.back().inputs[0] == quantized.inputs[1]);
}

TEST_CASE("requantizations in a row merge, with the second's scale and both clamps") {
  Graph graph;
  const TensorId x = AddInput(graph, {"x", DataType::kInt8, {3}, {{1}, {0}}});
  const TensorId first =
      AddNode(graph, ops::kRequantize, {x}, {"a", DataType::kInt8, {}, {{0.5F}, {0}}},
              {{ops::kClamp, Floats{-4, 100}}});
  graph.outputs = {AddNode(graph, ops::kRequantize, {first}, {"b", DataType::kInt8, {}, {{2}, {1}}},
                           {{ops::kClamp, Floats{-100, 10}}})};
  passes::MergeRequantizations(graph);
  CHECK(OperatorsOf(graph) == "requantize");
  CHECK(Evaluate<int8_t>(graph, std::vector<int8_t>{-50, 6, 50}) == std::vector<int8_t>{-1, 4, 6});
}

TEST_CASE("a round trip cancels, but a dequantize that an output needs stays") {
  Graph graph;
  const Quantization codes{{0.5F}, {3}};
  const TensorId real = AddNode(graph, ops::kDequantize,
                                {AddInput(graph, {"x", DataType::kInt8, {3}, codes})}, {"real"});
  const TensorId again =
      AddNode(graph, ops::kQuantize, {real}, {"again", DataType::kInt8, {}, codes});
  graph.outputs = {AddNode(graph, ops::kNeg, {again}, {"y", DataType::kInt8, {}, codes})};
  CHECK(After(passes::CancelRoundTrips, graph) == "neg");
  graph.outputs.push_back(real);
  CHECK(After(passes::CancelRoundTrips, graph) == "dequantize neg");
}

TEST_CASE("a transpose sinks past a large constant, which is transposed once and for all") {
  Net net;
  const Attributes swap = {{ops::kPermutation, Ints{1, 0}}};
  const TensorId x = net.Add(ops::kTranspose, {net.Input({3, 5})}, swap);
  const TensorId y = net.Add(ops::kTranspose, {net.Add(ops::kAdd, {x, net.Random({5, 3})})}, swap);
  CHECK(After(passes::SinkTransposes, net.Finish({y})) == "add");
}

TEST_CASE("a transpose goes into a layer's weights, unless their columns have scales") {
  for (const int32_t axis : {0, 1}) {
    Net net;
    const TensorId image =
        net.Add(ops::kTranspose, {net.Input({1, 2, 2})}, {{ops::kPermutation, Ints{0, 2, 1}}});
    const TensorId row = net.Add(ops::kReshape, {image}, {{ops::kShape, Ints{1, 4}}});
    std::vector<int8_t> codes(16);
    std::iota(codes.begin(), codes.end(), 0);
    const TensorId stored = AddConstant(
        net.graph, {"w", DataType::kInt8, {4, 4}, {{1, 2, 4, 8}, {0, 0, 0, 0}, axis}}, codes);
    const TensorId y = net.Add(ops::kFullyConnected, {row, net.Add(ops::kDequantize, {stored})});
    const std::string left = After(passes::AbsorbTransposes, net.Finish({y}));
    CHECK(left.starts_with("transpose") == (axis == 1));
  }
}

TEST_CASE("a mean that drops its axis is no part of a layer norm") {
  for (const bool keeps : {true, false}) {
    Net net;
    const auto mean = [&](TensorId id) {
      return net.Add(ops::kMean, {id}, {{ops::kAxes, Ints{1}}, {ops::kKeepDims, keeps}});
    };
    const TensorId x = net.Input(keeps ? Shape{4, 4} : Shape{4, 4, 4});
    const TensorId centred = net.Add(ops::kSub, {x, mean(x)});
    const TensorId variance =
        net.Add(ops::kAdd, {mean(net.Add(ops::kSquare, {centred})), net.Constant({}, {0.01F})});
    const TensorId y = net.Add(ops::kDiv, {centred, net.Add(ops::kSqrt, {variance})});
    CHECK((After(passes::RecognizeLayerNorms, net.Finish({y})) == "layer_norm") == keeps);
  }
}

TEST_CASE("a bias of the keys goes if it outweighs their layer's weights") {
  for (const float size : {0.1F, 10.0F}) {
    Net net;
    const TensorId x = net.Input({1, 3, 4});
    const TensorId keys =
        net.Add(ops::kFullyConnected, {x, net.Random({4, 4}), net.Random({4}, -size, size)},
                {{ops::kKeepDims, true}});
    const Graph graph = net.Finish(
        {net.Add(ops::kAttention, {x, keys, x}, {{ops::kHeads, 2}, {ops::kScoreScale, 0.5F}})});
    CHECK(After(passes::DropLargeKeyBiases, graph) == "fully_connected attention");
    Graph changed = graph;
    passes::DropLargeKeyBiases(changed);
    CHECK((InputOf(changed.nodes[0], ops::kBias) == kNoTensor) == (size > 1));
  }
}

TEST_CASE("attention is spelt out with a guard against NaN only if its source had one") {
  for (const auto empty : {ops::EmptyRows::kZero, ops::EmptyRows::kUniform}) {
    Net net;
    const TensorId x = net.Input({1, 2, 4});
    const TensorId mask = AddConstant(net.graph, {"mask", DataType::kBool, {1, 1, 2, 2}},
                                      std::vector<uint8_t>{0, 0, 1, 1});
    const TensorId y =
        net.Add(ops::kAttention, {x, x, x, mask},
                {{ops::kHeads, 1}, {ops::kScoreScale, 0.5F}, {ops::kEmptyRows, empty}});
    const std::string spelt = After(passes::ExpandAttention, net.Finish({y}));
    CHECK((spelt.find("not_equal") != std::string::npos) == (empty == ops::EmptyRows::kZero));
  }
}

TEST_CASE("a node stays in float if what it reads is dequantized from 32 bits") {
  for (const DataType type : {DataType::kInt8, DataType::kInt32}) {
    Graph graph;
    const Quantization scale{{0.5F}, {0}};
    const auto real = [&](const std::string& name, DataType own) {
      const TensorId codes = AddInput(graph, {name, own, {4}, scale});
      return AddNode(graph, ops::kDequantize, {codes}, {name + "/real"});
    };
    const TensorId left = real("a", DataType::kInt8);
    const TensorId larger = AddNode(graph, ops::kMaximum, {left, real("b", type)}, {"larger"});
    graph.outputs = {AddNode(graph, ops::kQuantize, {larger}, {"y", DataType::kInt8, {}, scale})};
    passes::FuseQuantizedNodes(graph);
    passes::RemoveDeadNodes(graph);
    CHECK(OperatorsOf(graph) ==
          (type == DataType::kInt8 ? "maximum" : "dequantize dequantize maximum quantize"));
  }
}

Graph RandomGraph(std::mt19937& random) {
  Net net;
  net.seed = random() % 100'000;
  std::vector<TensorId> made = {net.Input({1, 4, 4, 4})};
  const auto any = [&] {
    return made[made.size() - 1 - random() % std::min<size_t>(made.size(), 3)];
  };
  for (int i = 0; i < 8; ++i) {
    const TensorId x = any();
    const Attributes same{{ops::kSamePadding, true}};
    Attributes window = same;
    window.Set(ops::kWindowSize, Ints{2, 2});
    switch (random() % 10) {
      case 0: made.push_back(net.Conv(x, 4, 3, same)); break;
      case 1: made.push_back(net.Relu(x)); break;
      case 2: made.push_back(net.Add(ops::kAdd, {x, any()})); break;
      case 3: made.push_back(net.Add(ops::kMul, {x, net.Random({4}, 0.5F, 1)})); break;
      case 4: made.push_back(net.Add(ops::kMaxPool, {x}, window)); break;
      case 5: made.push_back(net.Add(ops::kAveragePool, {x}, window)); break;
      case 6: made.push_back(net.Add(ops::kTanh, {x})); break;
      case 7:
        made.push_back(net.Add(ops::kTranspose, {x}, {{ops::kPermutation, Ints{0, 2, 1, 3}}}));
        break;
      case 8:
        made.push_back(net.Conv(net.Add(ops::kConcat, {x, any()}, {{ops::kAxis, 3}}), 4));
        break;
      default: made.push_back(net.FakeQuant(x, -12, 12));
    }
  }
  return net.Finish({made.back(), made[1 + random() % 7]});
}

// Each tensor that a clean-up pass wrote anew is compared on the inputs that it had before the
// pass.
void CheckWithinOneStep(const Graph& before, const Graph& after, const Samples& samples) {
  const Verification verification = Compare(before, after, samples);
  for (const LayerResult& layer : verification.layers) {
    if (layer.type == DataType::kFloat32 || layer.range.max == layer.range.min) continue;
    CAPTURE(layer.name);
    const double step =
        (layer.range.max - layer.range.min) / (layer.type == DataType::kInt16 ? 65535 : 255);
    // What was clipped or rounded more coarsely before the pass may now be held better.
    if (layer.type == DataType::kInt8 && layer.clipped == 0)
      CHECK(layer.own.max_abs_error() <= 1.001 * step);
  }
}

TEST_CASE("on random graphs and recipes, every pass keeps the graph valid and its results") {
  const std::string recipes[] = {"",
                                 "extends = 'int16'",
                                 "extends = 'dynamic'",
                                 "extends = 'weights'",
                                 "io = 'uint8'",
                                 "symmetric = true",
                                 "ignore = ['add', 'relu']",
                                 "[[rule]]\noperators = 'conv'\nactivations = 'int16'"};
  for (uint32_t seed = 0; seed < 160; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const Graph graph = RandomGraph(random);
    const MemorySamples samples(graph, 8, seed);
    Graph previous = graph;
    const auto check = [&](std::string_view pass, const Graph& current) {
      CAPTURE(std::string(pass));
      Validate(current);
      const double kept = WorstSqnr(Compare(previous, current, samples, {.layer_samples = 0}));
      if (pass == "merge requantizations") {
        if (seed % 8 == 0) CheckWithinOneStep(previous, current, samples);
      } else if (pass != "wrap" && pass != "fit layers" && pass != "absorb trained ranges" &&
                 pass != "cancel round trips") {
        CHECK(kept > 90);
      }
      previous = current;
    };
    const Graph quantized = Quantize(graph, ParseRecipe(recipes[seed % 8], "r"),
                                     {.calibration = {&samples}, .after_pass = check})
                                .graph;
    CHECK(WorstSqnr(Compare(graph, quantized, samples)) > 15);
  }
}

}  // namespace
}  // namespace octavo::testing
