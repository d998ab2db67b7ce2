#include "tests/embedding/layers.h"

#include <cmath>
#include <cstdio>
#include <random>

#include "data/dataset.h"
#include "formats/read_model.h"
#include "graph/edit/builder.h"
#include "graph/edit/cache.h"
#include "quantizer/pipeline/verified.h"
#include "runtime/ops/all.h"
#include "support/error.h"
#include "support/file.h"
#include "tests/embedding/plain_case.h"
#include "tests/support/quantizing.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

void AddLayer(Graph& graph, DataType type, int index, std::mt19937& random) {
  const auto pick = [&](int32_t low, int32_t high) {
    return low + static_cast<int32_t>(random() % (high - low + 1));
  };
  const bool wide = type == DataType::kInt16;
  const std::array operators = {&ops::kConv, &ops::kDepthwiseConv, &ops::kFullyConnected};
  const Operator* op = operators[index % 3];
  const int32_t groups = op == &ops::kConv && pick(0, 3) == 0 ? pick(2, 3) : 1;
  const int32_t inputs = pick(0, 2) == 0 ? 4 * pick(1, 8) : pick(1, 21);
  int32_t outputs = groups * pick(1, 19);
  Shape input = {pick(1, 2), pick(1, 9), pick(1, 9), groups * inputs};
  Shape filter = {outputs, pick(1, 4), pick(1, 4), inputs};
  int32_t depth = filter[1] * filter[2] * inputs;
  Attributes attributes;
  if (op == &ops::kFullyConnected) {
    depth = pick(1, 700);
    input = {pick(1, 3), depth};
    filter = {outputs, depth};
  } else {
    attributes = {{ops::kStrides, Ints{pick(1, 2), pick(1, 3)}},
                  {ops::kDilations, Ints{pick(1, 2), pick(1, 2)}},
                  {ops::kPadding, Ints{pick(3, 4), pick(3, 4), pick(3, 4), pick(3, 4)}}};
  }
  if (op == &ops::kDepthwiseConv) {
    outputs = inputs * (pick(0, 3) == 0 ? 2 : 1);
    filter = {1, filter[1], filter[2], outputs};
    depth /= inputs;
  }
  if (pick(0, 2) == 0) attributes.Set(ops::kClamp, Floats{0, 90});

  // Results mostly span the output's range. Powers of two make ties, and every seventh layer has
  // small weights and multipliers around one.
  const bool amplified = index % 7 == 6;
  Floats scales(pick(0, 3) == 0 ? 1 : outputs);
  for (float& scale : scales) {
    scale = static_cast<float>(pick(50, 200)) / (amplified ? 100 : 9000 * std::sqrt(depth));
    if (index % 2 == 0) scale = std::exp2(std::round(std::log2(scale)));
  }
  std::vector<int8_t> weights(filter.elements());
  for (int8_t& weight : weights) {
    weight = static_cast<int8_t>(amplified ? pick(-1, 1) : pick(-128, 127));
  }
  Ints bias(outputs);
  for (int32_t& value : bias) value = amplified ? pick(-9, 9) : pick(-5000, 5000);

  const auto name = [&](const char* role) { return fmt::format("{}_{}", role, index); };
  const auto codes = [&] { return Quantization{{1}, {wide ? 0 : pick(-128, 127)}}; };
  const Quantization weight_codes{scales, {0}, op->rule.weight_axis};
  std::vector operands = {
      AddInput(graph, {name("input"), type, input, codes()}),
      AddConstant(graph, {name("filter"), DataType::kInt8, filter, weight_codes}, weights)};
  if (wide && index % 2 == 1) {
    operands.push_back(AddConstant(graph, {name("bias"), DataType::kInt64, {outputs}},
                                   std::vector<int64_t>(bias.begin(), bias.end())));
  } else if (pick(0, 4) != 0) {
    operands.push_back(AddConstant(graph, {name("bias"), DataType::kInt32, {outputs}}, bias));
  }
  graph.outputs.push_back(
      AddNode(graph, *op, operands, {name("layer"), type, {}, codes()}, attributes));
}

}  // namespace

Graph RandomLayers(DataType type, int count, uint32_t seed) {
  std::mt19937 random(seed);
  Graph graph;
  for (int i = 0; i < count; ++i) AddLayer(graph, type, i, random);
  return graph;
}

std::vector<Bytes> SeededInputs(const Model& model, size_t sample) {
  std::vector<Bytes> inputs;
  for (const TensorId id : model.inputs()) {
    const TensorView tensor = model.tensor(id);
    Bytes& bytes = inputs.emplace_back(tensor.bytes());
    RandomSamples(sample + 1).Read(sample, inputs.size() - 1, tensor, bytes);
  }
  return inputs;
}

Graph OpenSequenceModel(int32_t width, const std::vector<AxisBound>& bounds) {
  Net net;
  const TensorId x = net.OpenInput({1, 4, 1, 16}, {"batch", "steps"}, bounds);
  const TensorId wide = net.Relu(net.Conv(x, width, 3, {{ops::kSamePadding, true}}));
  const TensorId mixed = net.Dense(wide, width, {{ops::kKeepDims, true}});
  const TensorId mean =
      net.Add(ops::kMean, {mixed}, {{ops::kAxes, Ints{1}}, {ops::kKeepDims, true}});
  const Graph graph = net.Finish({net.Add(ops::kAdd, {mixed, mean})});
  const MemorySamples samples(graph, 4, 1);
  return QuantizeBy(graph, "io = 'int8'\nestimator = 'minmax'", &samples).graph;
}

std::filesystem::path PlainCase::Save(const std::vector<std::byte>& contents) const {
  WriteFile(*folder / "model.octavo", contents);
  return *folder / "model.octavo";
}

Graph TinyDecoder(int32_t context) {
  Graph graph;
  graph.axes = {{.name = "sequence", .extent = 4}, {.name = kScoredAxis, .extent = context}};
  const Dim length = Dim::Axis(0, graph.axes[0]);
  Tensor tokens{"tokens", DataType::kInt64};
  tokens.SetDims({1, length});
  Builder builder(graph, "layer");
  const TensorId table = builder.Constant({50, 48}, RandomFloats(size_t{50} * 48, 1));
  const TensorId rows =
      builder.Add(ops::kGather, {table, AddInput(graph, tokens)}, {{ops::kAxis, 0}});
  const TensorId count = graph.AddTensor({"count", DataType::kInt32, {1}, {}, TensorKind::kState});
  const TensorId positions = builder.Add(ops::kAdvance, {count, rows}, {{ops::kContext, context}},
                                         builder.Temporary(DataType::kInt32));
  Node attention{"attention",
                 &ops::kCachedAttention,
                 {rows, positions},
                 {builder.TemporaryLike(rows)},
                 {{ops::kHeads, 1}, {ops::kScoreScale, 0.5F}}};
  AddFloatCache(graph, attention, {1, 1, context, 16});
  builder.Append(attention);
  const Dim first = length - Min(length, Dim::Axis(1, graph.axes[1]));
  graph.outputs = {builder.Slice(attention.outputs[0], 1, first, length)};
  return graph;
}

PlainCase::PlainCase()
    : other_file(SourcePath("LICENSE")), folder(std::make_shared<TemporaryFolder>()) {
  const Graph open = OpenSequenceModel(200);
  open_file = AsBytes(Compile(open).bytes());
  large_file = AsBytes(Compile(FixedAt(open, ExtentsOf(open))).bytes());
  decoder_file = AsBytes(Compile(TinyDecoder(64)).bytes());
  const Graph graph = RandomLayers(DataType::kInt8, 1, 6);
  const OwnedModel model = Compile(graph);
  file.assign(model.bytes().begin(), model.bytes().end());
  input = SeededInputs(*model, 0)[0];
  expected = RunGraph(graph, {input})[0];
}

OwnedModel QuantizedExample() {
  const Graph graph = ReadGraph(SourcePath("examples/fashion_mnist/model.tflite"));
  const OwnedModel original = CompileSimplified(graph);
  const auto all = OpenSamples(SourcePath("examples/fashion_mnist/calibration.npy"), *original);
  const SampleSubset some(*all, SpreadIndices(all->size(), 8));
  const std::vector<std::string> overrides = {"io=int8"};
  return QuantizeAndVerify(graph, original,
                           {.recipe = LoadRecipe("int8", overrides), .quantize = {{&some}}})
      .model;
}

std::string Quoted(const std::filesystem::path& path) {
  std::string result = "'";
  for (const char c : path.string()) result += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return result + "'";
}

ShellResult Shell(const std::filesystem::path& folder, const std::string& command) {
  const std::string line = fmt::format("cd {} && ({}) </dev/null 2>&1", Quoted(folder), command);
  std::FILE* pipe = ::popen(line.c_str(), "r");
  if (pipe == nullptr) throw Error("cannot run {}", command);
  std::string output;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) output += static_cast<char>(c);
  return {::pclose(pipe) == 0, output};
}

}  // namespace octavo::testing
