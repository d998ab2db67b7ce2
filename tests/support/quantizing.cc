#include "tests/support/quantizing.h"

#include <algorithm>

#include "graph/ir/values.h"
#include "support/error.h"

namespace octavo::testing {

MemorySamples::MemorySamples(const Graph& graph, size_t count, uint32_t seed, float low, float high)
    : values(count) {
  seed *= 100'003;
  for (std::vector<Floats>& sample : values) {
    for (const TensorId id : graph.inputs)
      sample.push_back(RandomFloats(graph[id].shape.elements(), ++seed, low, high));
  }
}

void MemorySamples::Add(const Graph& graph, std::span<const int32_t> extents) {
  const Graph fixed = FixedAt(graph, extents);
  values.push_back(MemorySamples(fixed, 1, static_cast<uint32_t>(size()) + 77).values[0]);
  shapes.emplace_back();
  for (const TensorId id : fixed.inputs) shapes.back().push_back(fixed[id].shape);
}

std::optional<Shape> MemorySamples::ShapeOf(size_t sample, size_t input) const {
  if (shapes.empty()) return {};
  return shapes[sample][input];
}

void MemorySamples::Read(size_t sample, size_t input, const TensorView& tensor,
                         std::span<std::byte> stored) const {
  FromReal(tensor, values[sample][input], stored);
}

TensorId Net::Input(const Shape& shape) {
  return AddInput(graph, {.name = fmt::format("x{}", graph.inputs.size()), .shape = shape});
}

TensorId Net::OpenInput(const Shape& shape, const std::vector<std::string>& names,
                        const std::vector<AxisBound>& bounds) {
  const TensorId input = Input(shape);
  DeclaredAxes axes(names.begin(), names.end());
  axes.resize(shape.rank());
  DeclareAxes(graph, {&axes, 1}, {.bounds = bounds});
  return input;
}

TensorId Net::Constant(const Shape& shape, const Floats& values) {
  return AddConstant(graph, {.name = fmt::format("c{}", graph.tensors.size()), .shape = shape},
                     values);
}

TensorId Net::Random(const Shape& shape, float low, float high) {
  return Constant(shape, RandomFloats(shape.elements(), ++seed, low, high));
}

TensorId Net::Add(const Operator& op, std::vector<TensorId> inputs, Attributes attributes,
                  DataType type) {
  return AddNode(graph, op, std::move(inputs),
                 {fmt::format("{}_{}", op.name, graph.nodes.size()), type}, std::move(attributes));
}

TensorId Net::Dense(TensorId input, int32_t outputs, Attributes attributes) {
  return Add(ops::kFullyConnected,
             {input, Random({outputs, graph[input].shape.last()}, -0.5F, 0.5F), Random({outputs})},
             std::move(attributes));
}

TensorId Net::Conv(TensorId input, int32_t outputs, int32_t taps, Attributes attributes) {
  return Add(ops::kConv,
             {input, Random({outputs, taps, taps, graph[input].shape.last()}, -0.5F, 0.5F),
              Random({outputs})},
             std::move(attributes));
}

TensorId Net::FakeQuant(TensorId input, float low, float high) {
  return Add(ops::kFakeQuant, {input}, {{ops::kRange, Floats{low, high}}, {ops::kBits, 8}});
}

Graph Net::Finish(std::vector<TensorId> outputs) const {
  Graph finished = graph;
  finished.outputs = std::move(outputs);
  return finished;
}

QuantizeResult QuantizeBy(const Graph& graph, std::string_view recipe, const Samples* samples) {
  return Quantize(graph, ParseRecipe(recipe, "test.toml"), {.calibration = {samples}});
}

Verification Compare(const Graph& first, const Graph& second, const Samples& samples,
                     const VerifyOptions& options) {
  return Verify(Compile(first), Compile(second), samples, options);
}

double WorstSqnr(const Verification& verification) {
  double worst = Deviation::kLimitDb;
  for (const OutputResult& output : verification.outputs)
    worst = std::min(worst, output.deviation.sqnr_db());
  return worst;
}

std::string OperatorsOf(const Graph& graph) {
  std::string names;
  for (const Node& node : graph.nodes)
    names += (names.empty() ? "" : " ") + std::string(node.op->name);
  return names;
}

int CountOf(const Graph& graph, const Operator& op) {
  return static_cast<int>(std::ranges::count(graph.nodes, &op, &Node::op));
}

}  // namespace octavo::testing
