#include "graph/passes/dead_channels.h"

#include <cmath>
#include <random>

#include "formats/read_model.h"
#include "formats/tflite/export.h"
#include "graph/edit/layer.h"
#include "graph/ir/summary.h"
#include "graph/ir/values.h"
#include "graph/lowering/lower.h"
#include "graph/passes/channel_ranges.h"
#include "support/error.h"
#include "tests/graph/code_net.h"
#include "tests/support/quantizing.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

using enum DataType;

const Attributes kSame = {{ops::kSamePadding, true}};

// The lowest codes, the highest, a random choice of those two, and then random ones.
std::vector<Bytes> MakeInputs(const Graph& graph, uint32_t sample) {
  std::mt19937 random(sample);
  std::vector<Bytes> inputs;
  for (const TensorId id : graph.inputs) {
    const auto [low, high] = RangeOf(graph[id].type);
    inputs.push_back(VisitCodeType(graph[id].type, [&]<typename Code>(Code) {
      std::vector<Code> codes(graph[id].shape.elements());
      for (Code& code : codes) {
        const bool is_low = sample == 0 || (sample == 2 && random() % 2 == 0);
        code = static_cast<Code>(sample > 2 ? random() : (is_low ? low : high));
      }
      return ToBytes(codes);
    }));
  }
  return inputs;
}

constexpr uint32_t kSamples = 6;

bool HaveSameBits(const Graph& first, const Graph& second) {
  Runner expected(Compile(first), RunOptions{"reference"});
  Runner found(Compile(second), RunOptions{"reference"});
  for (uint32_t sample = 0; sample < kSamples; ++sample) {
    const std::vector<Bytes> inputs = MakeInputs(first, sample);
    if (Invoke(expected, inputs) != Invoke(found, inputs)) return false;
  }
  return true;
}

bool HaveSameFile(const Graph& first, const Graph& second) {
  return std::ranges::equal(Compile(first).bytes(), Compile(second).bytes());
}

// Checks that the outputs keep their bits, and so does each inner tensor that keeps its shape, and
// that lowering again changes nothing.
Graph Pruned(Graph graph, int32_t multiple = 1) {
  const Graph pruned = [&] {
    Graph copy = graph;
    RemoveDeadChannels(copy, multiple);
    return copy;
  }();
  CHECK(HaveSameBits(graph, pruned));
  Graph observed = pruned;
  Lower(observed);
  CHECK(HaveSameFile(observed, pruned));
  graph.outputs.clear();
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.outputs) {
      if (graph[id].shape == pruned[id].shape) graph.outputs.push_back(id);
    }
  }
  observed.outputs = graph.outputs;
  CHECK(HaveSameBits(graph, observed));
  return pruned;
}

// The output channels of each layer.
std::string Widths(const Graph& graph) {
  std::string widths;
  for (const Node& node : graph.nodes) {
    if (IsLayer(node))
      widths += fmt::format("{}{}", widths.empty() ? "" : " ", graph[node.outputs[0]].shape.last());
  }
  return widths;
}

std::string WidthsAfter(const Graph& graph, int32_t multiple = 1) {
  return Widths(Pruned(graph, multiple));
}

Graph Resized(Graph graph, const Shape& shape) {
  ResizeInputs(graph, std::vector<InputShape>{{"", shape}});
  return graph;
}

Graph ThroughTflite(const Graph& graph) {
  const Bytes file = ExportTflite(graph);
  return ReadGraph(ModelFile("exported", file, std::nullopt));
}

constexpr Types kAllTypes[] = {
    {kInt8, kInt8, kInt32, false},   {kInt8, kInt8, kInt32, true},   {kInt8, kInt4, kInt32, true},
    {kUInt8, kUInt8, kInt32, false}, {kUInt8, kUInt8, kInt32, true}, {kInt16, kInt8, kInt64, true},
    {kInt16, kInt8, kInt32, false},
};

TEST_CASE("constant and unused channels go, with every type of layer") {
  for (const Types& types : kAllTypes) {
    for (const bool has_bias : {true, false}) {
      CodeNet net(types);
      const TensorId first = net.Conv(net.Input(), {.outputs = 7, .off = {0}, .flat = {2, 6}});
      const TensorId last = net.Conv(first, {.ignored = {3}, .taps = 3, .has_bias = has_bias});
      CHECK(WidthsAfter(net.Finish({last})) == "3 4");
      CHECK(WidthsAfter(net.Finish({first, last})) == "7 4");
    }
  }
}

TEST_CASE("a graph with no channel to remove is not touched") {
  CodeNet net({.per_channel = true});
  const Graph graph =
      net.Finish({net.Conv(net.Conv(net.Input(), {.off = {1}, .ignored = {0}}), {.off = {2}})});
  CHECK(HaveSameFile(Pruned(graph, 4), graph));
  CHECK_FALSE(HaveSameFile(Pruned(graph), graph));
  CHECK_ERROR(Pruned(graph, 0), "multiples of 0");

  Net floats;
  const TensorId zeros = floats.Add(
      ops::kConv, {floats.Input({1, 2, 2, 2}), floats.Constant({2, 1, 1, 2}, Floats(4))});
  const Graph float_graph = floats.Finish({floats.Conv(zeros, 2)});
  Graph pruned = float_graph;
  RemoveDeadChannels(pruned);
  CHECK(HaveSameFile(pruned, float_graph));
}

TEST_CASE("a channel stays if a single input can wake it") {
  for (const int32_t bias : {-127 - 2 * 128, -126 - 2 * 128}) {
    Graph graph;
    const Quantization unit = {{1}, {0}};
    const auto dense = [&](TensorId input, const Shape& shape, const std::vector<int8_t>& weights,
                           const Ints& biases) {
      return AddNode(graph, ops::kFullyConnected,
                     {input, AddConstant(graph, {"filter", kInt8, shape, unit}, weights),
                      AddConstant(graph, {"bias", kInt32, {shape[0]}}, biases)},
                     {.name = fmt::format("y{}", shape[0]), .type = kInt8, .quantization = unit},
                     {{ops::kClamp, Floats{0, INFINITY}}});
    };
    const TensorId input = AddInput(graph, {"x", kInt8, {1, 2}, unit});
    graph.outputs = {dense(dense(input, {2, 2}, {1, -2, 0, 1}, {bias, 0}), {1, 2}, {9, 1}, {0})};
    const bool wakes = Evaluate<int8_t>(graph, std::vector<int8_t>{127, -128})[0] != 0;
    CHECK(wakes == (bias == -126 - 2 * 128));
    CHECK(WidthsAfter(graph) == (wakes ? "2 1" : "1 1"));
  }
}

TEST_CASE("under padding a constant goes only if it is zero, or its reader is constant too") {
  CodeNet net;
  const TensorId first = net.Conv(net.Input(), {.off = {0}, .flat = {1}});
  const auto after = [&](TensorId id) { return WidthsAfter(net.Finish({net.Conv(id)})); };
  const CodeNet start = net;
  CHECK(after(net.Conv(first, {.taps = 3, .attributes = kSame})) == "3 4 4");
  net = start;
  CHECK(after(net.Conv(first, {.attributes = {{ops::kPadding, Ints{0, 0, 0, 1}}}})) == "3 4 4");
  net = start;
  CHECK(after(net.Conv(first, {.attributes = kSame})) == "2 4 4");
  net = start;
  CHECK(after(net.Add(ops::kPad, {first}, {{ops::kAmounts, Ints{0, 0, 1, 1, 0, 0, 0, 0}}})) ==
        "3 4");
  net = start;
  CHECK(after(net.Add(ops::kPad, {first},
                      {{ops::kAmounts, Ints{0, 0, 1, 1, 0, 0, 0, 0}},
                       {ops::kPadMode, ops::PadMode::kReflect}})) == "2 4");
  net = start;
  CHECK(after(net.Depthwise(first, {.taps = 3, .attributes = kSame})) == "3 3 4");
  net = start;
  CHECK(after(net.Depthwise(first, {.off = {1}, .taps = 3, .attributes = kSame})) == "2 2 4");
  net = start;
  CHECK(after(net.Depthwise(first, {.taps = 3})) == "2 2 4");
}

TEST_CASE("a window that pads only at other extents counts as padded") {
  CodeNet net;
  const Attributes strided = {{ops::kSamePadding, true}, {ops::kStrides, Ints{2, 2}}};
  const Graph graph = net.Finish({net.Conv(net.Conv(net.Input(), {.off = {0}, .flat = {1}}),
                                           {.taps = 2, .attributes = strided})});
  CHECK(WidthsAfter(graph) == "3 4");
  CHECK(HaveSameBits(Resized(graph, {1, 5, 5, 3}), Resized(Pruned(graph), {1, 5, 5, 3})));
}

TEST_CASE("a constant is not folded into a bias that it would overflow") {
  for (const int32_t room : {0, 1 << 20}) {
    CodeNet net;
    const TensorId last = net.Conv(net.Conv(net.Input(), {.flat = {1}}), {.outputs = 1});
    net.LastOperand(ops::kFilter).data = MakeData(std::vector<int8_t>{1, 100, 1, 1});
    net.LastOperand(ops::kBias).data = MakeData(Ints{INT32_MAX - room});
    net.graph[last].type = kFloat32;
    net.graph[last].quantization = {};
    Lower(net.graph);
    CHECK(WidthsAfter(net.Finish({last})) == (room == 0 ? "4 1" : "3 1"));
  }
}

TEST_CASE("the mean of a constant is folded only if it rounds alike at every count") {
  int folded = 0;
  for (uint32_t seed = 0; seed < 40; ++seed) {
    CodeNet net({}, seed);
    const TensorId mean =
        net.Add(ops::kMean, {net.Conv(net.Input(), {.flat = {1}})}, {{ops::kAxes, Ints{1, 2}}});
    const Graph graph = net.Finish({net.Dense(mean, 4)});
    const Graph pruned = Pruned(graph);
    CHECK(HaveSameBits(Resized(graph, {1, 1, 2, 3}), Resized(pruned, {1, 1, 2, 3})));
    folded += Widths(pruned) == "3 4" ? 1 : 0;
  }
  CHECK(folded > 10);
}

TEST_CASE("a layer gains no bias that would keep it from being exported") {
  CodeNet net;
  const TensorId last = net.Dense(net.Conv(net.Input(), {.off = {0}, .flat = {1}}), 4,
                                  {.attributes = {{ops::kKeepDims, true}}, .has_bias = false});
  net.LastOperand(ops::kFilter).quantization.zero_points = {3};
  const Graph pruned = Pruned(net.Finish({last}));
  CHECK(Widths(pruned) == "3 4");
  CHECK(FindInexpressibleNodes(pruned).empty());
}

TEST_CASE("a channel that feeds only dead ones goes too, and one always stays") {
  for (const bool per_channel : {false, true}) {
    CodeNet net({.per_channel = per_channel});
    const TensorId hidden = net.Dense(net.Dense(net.Input({1, 4}), 4), 4);
    const TensorId last = net.Dense(hidden, 4, {.ignored = {0, 1, 2, 3}});
    CHECK(WidthsAfter(net.Finish({last})) == (per_channel ? "2 2 4" : "1 1 4"));
  }
}

TEST_CASE("all tensors of a residual sum lose the same channels") {
  CodeNet net;
  const TensorId trunk = net.Conv(net.Input(), {.outputs = 6, .flat = {0, 1}});
  const TensorId branch =
      net.Conv(net.Conv(trunk, {.ignored = {3}}), {.outputs = 6, .flat = {0, 2}});
  const TensorId last = net.Conv(net.Add(ops::kAdd, {trunk, branch}), {.ignored = {3, 4}});
  CHECK(WidthsAfter(net.Finish({last})) == "4 4 4 4");
  CHECK(WidthsAfter(net.Finish({last, branch})) == "6 4 6 4");
}

TEST_CASE("constants pass through tables, pools, products and a flattening reshape") {
  for (const Types& types : kAllTypes) {
    CodeNet net(types);
    TensorId id = net.Conv(net.Input(), {.outputs = 5, .flat = {1}});
    net.graph[id].source_gains = {1, 2, 3, 4, 5};
    const TensorId gained = id;
    const TensorId factors = net.Constant({1, 2, 3, 4, 5});
    net.graph[factors].quantization = {{0.25F}, {4}};
    id = net.Add(ops::kMul, {net.Add(ops::kHardSwish, {id}), factors});
    id = net.Add(ops::kMaxPool, {id}, {{ops::kWindowSize, Ints{2, 2}}, {ops::kSamePadding, true}});
    id = net.Add(ops::kRequantize, {id});
    id = net.Add(ops::kReshape, {id}, {{ops::kShape, Ints{1, 80}}});
    const Graph pruned = Pruned(net.Finish({net.Dense(id, 80)}));
    CHECK(Widths(pruned) == "3 4");
    CHECK(pruned[id].shape == Shape{1, 48});
    CHECK(pruned[gained].source_gains == Floats{1, 3, 5});
  }
}

TEST_CASE("a function that is not monotonic is not judged by the ends of its range") {
  for (const DataType type : {kInt8, kInt16}) {
    CodeNet net({.data = type});
    const TensorId first =
        net.Conv(net.Input(), {.flat = {0}, .attributes = {{ops::kClamp, Floats{-1, 1}}}});
    CHECK(WidthsAfter(net.Finish({net.Conv(net.Add(ops::kAbs, {first}))})) == "3 4");
  }
}

TEST_CASE("what mixes or counts channels keeps them all") {
  CodeNet start;
  const TensorId first = start.Conv(start.Input(), {.off = {0}});
  const auto keeps_all = [&](const std::function<TensorId(CodeNet&)>& reader) {
    CodeNet net = start;
    const Graph graph = net.Finish({net.Conv(reader(net))});
    return HaveSameFile(Pruned(graph), graph);
  };
  const auto through = [&](const Operator& op, const Attributes& attributes) {
    return keeps_all([&](CodeNet& net) { return net.Add(op, {first}, attributes); });
  };
  CHECK_FALSE(through(ops::kMean, {{ops::kAxes, Ints{1}}, {ops::kKeepDims, true}}));
  CHECK(through(ops::kMean, {{ops::kAxes, Ints{3}}, {ops::kKeepDims, true}}));
  CHECK(through(ops::kReshape, {{ops::kShape, Ints{1, 4, 8, 2}}}));
  CHECK(through(ops::kPad, {{ops::kAmounts, Ints{0, 0, 0, 0, 0, 0, 0, 4}}}));
  CHECK(through(ops::kTranspose, {{ops::kPermutation, Ints{0, 1, 3, 2}}}));
  CHECK(keeps_all([&](CodeNet& net) { return net.Conv(first, {.groups = 2}); }));
  CHECK(keeps_all([&](CodeNet& net) { return net.Depthwise(first, {.outputs = 8}); }));
  CHECK(keeps_all(
      [&](CodeNet& net) { return net.Add(ops::kMul, {first, net.Input({1, 4, 4, 4})}); }));
  CHECK(keeps_all([&](CodeNet& net) {  // Rows of two cut across the channels.
    const TensorId rows = net.Dense(first, 2, {.ignored = {1}});
    return net.Add(ops::kReshape, {rows}, {{ops::kShape, Ints{1, 4, 8, 4}}});
  }));
  CHECK(keeps_all([&](CodeNet& net) {
    const TensorId id = net.Conv(first);
    net.graph.nodes.back().frozen = true;
    return id;
  }));
  CHECK(keeps_all([&](CodeNet& net) {
    Tensor state = net.graph[first];
    state.name = "state";
    state.kind = TensorKind::kState;
    net.graph.nodes.push_back({"assign", &ops::kAssign, {net.graph.AddTensor(state), first}, {}});
    return first;
  }));
}

TEST_CASE("a shared bias is copied, and shared weights are left alone") {
  for (const int shared : {ops::kBias, ops::kFilter}) {
    CodeNet net;
    const TensorId first = net.Conv(net.Input({1, 4, 4, 4}), {.flat = {0}});
    const Tensor constant = net.LastOperand(shared);
    const TensorId last = net.Conv(first);
    net.LastOperand(shared).data = constant.data;
    CHECK(WidthsAfter(net.Finish({last})) == (shared == ops::kBias ? "3 4" : "4 4"));
  }
}

// Whether no layer has a bias or a multiplier that a kernel with 32-bit sums would decline.
bool IsTame(const Graph& graph) {
  return std::ranges::all_of(graph.nodes, [&](const Node& node) {
    if (!IsLayer(node)) return true;
    const ops::Multipliers multipliers{GraphNode(graph, node)};
    const auto biases = graph[node.inputs[ops::kBias]].values<int32_t>();
    for (size_t i = 0; i < biases.size(); ++i) {
      if (std::abs(biases[i]) > 1 << 20 || multipliers[i].fraction < 1 << 30 ||
          multipliers[i].shift >= 0)
        return false;
    }
    return true;
  });
}

TEST_CASE("counts stay multiples, and the dead channels that fill them are tame") {
  CodeNet net({.per_channel = true});
  TensorId id = net.Conv(net.Input(), {.outputs = 12, .off = {0, 3, 4, 5, 6, 9, 11}});
  net.LastOperand(ops::kFilter).quantization.scales[0] = 1e-30F;
  Lower(net.graph);
  id = net.Conv(net.Conv(id, {.off = {1}}), {.outputs = 6, .off = {1}});
  const Graph graph = net.Finish({net.Conv(id)});
  CHECK(WidthsAfter(graph) == "5 3 5 4");
  CHECK(WidthsAfter(graph, 4) == "8 4 5 4");
  CHECK_FALSE(IsTame(graph));
  CHECK(IsTame(Pruned(graph, 4)));
}

TEST_CASE("open axes stay open") {
  CodeNet net;
  const TensorId input = net.Input();
  const DeclaredAxes axes = {"batch", "height", std::nullopt, std::nullopt};
  DeclareAxes(net.graph, {&axes, 1}, {});
  TensorId id = net.Conv(input, {.off = {0}, .flat = {1}});
  const Dims dims = net.graph[id].dims();
  id = net.Add(ops::kReshape, {id}, {{ops::kShape, Dims{dims[0], dims[1], 16}}});
  const Graph graph = net.Finish({net.Dense(id, 16)});
  const Graph pruned = ToGraph(*Compile(Pruned(graph)));
  CHECK(Widths(pruned) == "2 4");
  CHECK(HaveSameBits(FixedAt(graph, Ints{2, 7}), FixedAt(pruned, Ints{2, 7})));
}

// Layers with planted dead channels, between operators that keep the image's size.
Graph RandomNetwork(CodeNet& net) {
  const auto some = [&](int32_t count) {
    Ints chosen;
    for (int32_t i = 0; i < count; ++i) {
      if (net.Pick(0, 4) == 0) chosen.push_back(i);
    }
    return chosen;
  };
  const auto width = [&](TensorId id) { return net.graph[id].shape.last(); };
  const auto layer = [&](TensorId input, int32_t outputs) {
    return Layer{outputs, some(outputs), some(outputs),     some(width(input)), net.Pick(1, 3),
                 1,       kSame,         net.Pick(0, 5) > 0};
  };
  const auto any_of = [&](std::initializer_list<const Operator*> list) -> const Operator& {
    return *list.begin()[net.Pick(0, static_cast<int32_t>(list.size()) - 1)];
  };
  const auto binary = [&]() -> const Operator& {
    return any_of({&ops::kAdd, &ops::kAdd, &ops::kSub, &ops::kMul, &ops::kSquaredDifference});
  };
  const auto step = [&](TensorId id) {
    switch (net.Pick(0, 8)) {
      case 0: return net.Depthwise(id, layer(id, width(id)));
      case 1: {
        const TensorId hidden = net.Conv(id, layer(id, net.Pick(2, 8)));
        const TensorId branch = net.Conv(hidden, layer(hidden, width(id)));
        return net.Add(binary(), {id, branch});
      }
      case 2:
        return net.Add(any_of({&ops::kAveragePool, &ops::kMaxPool}), {id},
                       {{ops::kWindowSize, Ints{2, 2}}, {ops::kSamePadding, true}});
      case 3: return net.Add(any_of({&ops::kAbs, &ops::kHardSwish, &ops::kRequantize}), {id});
      case 4: {
        Ints codes(net.Pick(0, 1) == 0 ? 1 : width(id));
        for (int32_t& code : codes) code = net.Pick(0, 127);
        const TensorId constant = net.Constant(codes);
        return net.Add(binary(), {constant, id});
      }
      case 5: {
        const TensorId pooled = net.Add(any_of({&ops::kMean, &ops::kSum, &ops::kReduceMax}), {id},
                                        {{ops::kAxes, Ints{1, 2}}, {ops::kKeepDims, true}});
        return net.Add(binary(), {id, pooled});
      }
      case 6: {
        const TensorId padded =
            net.Add(ops::kPad, {id}, {{ops::kAmounts, Ints{0, 0, 1, 0, 0, 1, 0, 0}}});
        return net.Depthwise(padded, {.outputs = width(id), .taps = 2});
      }
      default: return net.Conv(id, layer(id, net.Pick(1, 8)));
    }
  };
  TensorId id = net.Input({1, 3, 3, 2});
  id = net.Conv(id, layer(id, 8));
  for (int steps = net.Pick(1, 5); steps > 0; --steps) id = step(id);
  if (net.Pick(0, 1) == 0) return net.Finish({net.Conv(id, layer(id, 4))});
  const int32_t depth = 3 * width(id);
  return net.Finish({net.Dense(net.Add(ops::kReshape, {id}, {{ops::kShape, Ints{-1, depth}}}),
                               depth, {.ignored = some(depth)})});
}

bool StaysInRanges(Graph graph) {
  const std::vector<passes::ChannelRanges> ranges = passes::FindChannelRanges(graph);
  graph.outputs.clear();
  for (const Node& node : graph.nodes) graph.outputs.push_back(node.outputs[0]);
  Runner runner(Compile(graph), RunOptions{"reference"});
  for (uint32_t sample = 0; sample < kSamples; ++sample) {
    const std::vector<Bytes> results = Invoke(runner, MakeInputs(graph, sample));
    for (size_t i = 0; i < results.size(); ++i) {
      TensorView plain = graph.View(graph.outputs[i]);
      plain.quantization = {};
      size_t index = 0;
      for (const float code : ToReal(plain, results[i])) {
        const auto [low, high] = passes::RangeAt(ranges[Index(plain.id)], index++);
        if (code < static_cast<float>(low) || code > static_cast<float>(high)) return false;
      }
    }
  }
  return true;
}

TEST_CASE("random networks keep their bits, also when resized or exported") {
  constexpr uint32_t kNetworks = 700;
  uint32_t shrunk = 0;
  uint32_t varying = 0;
  uint32_t exported = 0;
  for (uint32_t seed = 0; seed < kNetworks; ++seed) {
    CAPTURE(seed);
    CodeNet net(kAllTypes[seed % std::size(kAllTypes)], seed);
    const Graph graph = RandomNetwork(net);
    CHECK(StaysInRanges(graph));
    const Graph pruned = Pruned(graph, net.Pick(0, 2) == 0 ? 4 : 1);
    CHECK(HaveSameBits(Resized(graph, {2, 4, 6, 2}), Resized(pruned, {2, 4, 6, 2})));
    if (FindInexpressibleNodes(graph).empty()) {
      CHECK(HaveSameBits(ThroughTflite(graph), ThroughTflite(pruned)));
      ++exported;
    }
    shrunk += Widths(pruned) != Widths(graph) ? 1 : 0;
    varying += RunGraph(graph, MakeInputs(graph, 3)) != RunGraph(graph, MakeInputs(graph, 4));
  }
  CHECK(shrunk > kNetworks / 2);
  CHECK(varying > kNetworks / 2);
  CHECK(exported > kNetworks / 2);
}

TEST_CASE("visual wake words loses half of its work, and verifies as before") {
  SKIP_WITHOUT_SHARED();
  const Graph graph = ToGraph(*ReadModel(SharedPath("corpus/models/vww_int8.tflite")));
  CHECK(WidthsAfter(graph, 4).ends_with("60 60 108 108 60 60 32 32 20 20 16 16 28 28 32 32 24 2"));
  const Graph pruned = Pruned(graph);
  CHECK(Widths(pruned).ends_with("60 60 106 106 57 57 30 30 19 19 15 15 25 25 31 31 22 2"));
  CHECK(2 * Macs(*Compile(pruned)) < Macs(*Compile(graph)));
  CHECK(IsTame(pruned));
  CHECK(HaveSameBits(graph, ThroughTflite(pruned)));

  // Tensors that lost channels are not paired, and the others are equal.
  const Verification verification = Compare(graph, pruned, MemorySamples(graph, 2, 1));
  const auto same_shape = [&](const Node& node) {
    return graph[node.outputs[0]].shape == pruned[node.outputs[0]].shape;
  };
  CHECK(std::ssize(verification.layers) == 1 + std::ranges::count_if(graph.nodes, same_shape));
  for (const LayerResult& layer : verification.layers) CHECK(layer.total.max_abs_error() == 0);
}

}  // namespace
}  // namespace octavo::testing
