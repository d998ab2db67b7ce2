// Ranges found at run time, on operands that are all inputs so that nothing folds.

#include <numeric>

#include "graph/ir/format.h"
#include "graph/ir/summary.h"
#include "tests/support/quantizing.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

struct Operand {
  Shape shape;
  Floats values;
  bool constant = false;
};

Operand Counting(const Shape& shape, float first = 1, bool constant = false) {
  Operand operand{shape, Floats(shape.elements()), constant};
  std::iota(operand.values.begin(), operand.values.end(), first);
  return operand;
}

void Check(const Operator& op, const std::vector<Operand>& operands,
           const Attributes& attributes = {}) {
  CAPTURE(std::string(op.name));
  Net net;
  std::vector<TensorId> ids;
  std::vector<Floats> inputs;
  for (const Operand& operand : operands) {
    ids.push_back(operand.constant ? net.Constant(operand.shape, operand.values)
                                   : net.Input(operand.shape));
    if (!operand.constant) inputs.push_back(operand.values);
  }
  const Graph graph = net.Finish({net.Add(op, ids, attributes)});
  MemorySamples samples(graph, 1, 0);
  samples.values[0] = inputs;
  for (const bool fallback : {false, true}) {
    CAPTURE(fallback);
    const QuantizeResult result =
        QuantizeBy(graph, fallback ? "extends = 'dynamic'\nfallback_range = [-100, 400]"
                                   : "extends = 'dynamic'");
    const bool has_weights = op.rule.weights != QuantizationRule::kNone && operands.back().constant;
    if (has_weights) CHECK(IntegerShare(*Compile(result.graph)) == 1);
    CHECK(Compare(graph, result.graph, samples).outputs[0].deviation.max_abs_error() <=
          (fallback ? 2 : 1));
  }
}

TEST_CASE("matrix products on ranges found at run time") {
  Check(ops::kMatMul, {{{1, 1}, {2}}, {{1, 1}, {3}}});
  Check(ops::kMatMul, {{{1, 1}, {1}}, {{1, 2}, {2, 3}}});
  Check(ops::kMatMul, {{{1, 2}, {1, 1}}, {{2, 1}, {1, 1}}});
  Check(ops::kMatMul, {{{1, 2}, {0, 0}}, {{2, 1}, {1, 1}}});
  Check(ops::kMatMul, {Counting({2, 3}), Counting({3, 4}, 7)});
  Check(ops::kMatMul, {Counting({2, 3}), Counting({3, 4}, 7, true)});
  Check(ops::kMatMul, {Counting({3, 2}), Counting({4, 3}, 7)}, {{ops::kTransposed, Ints{1, 1}}});
  const Attributes window{{ops::kStrides, Ints{2, 2}}, {ops::kSamePadding, true}};
  Check(ops::kConv, {Counting({1, 4, 4, 1}), Counting({1, 3, 3, 1}, 1, true)}, window);
  Check(ops::kDepthwiseConv, {Counting({1, 2, 3, 2}), Counting({1, 2, 2, 2}, 1, true)}, window);
}

TEST_CASE("sums do not take the zero point of their operand's range") {
  Net net;
  const Graph graph = net.Finish(
      {net.Add(ops::kFullyConnected, {net.Input({1, 2}), net.Constant({1, 2}, {127, 1})})});
  CHECK(Evaluate<float>(QuantizeBy(graph, "extends = 'dynamic'").graph, Floats{255, 3}) ==
        Floats{255 * 127 + 3});
}

TEST_CASE("an embedding table has a scale for each row") {
  Net net;
  Floats table = RandomFloats(size_t{100} * 48, 1);
  for (size_t i = 0; i < 48; ++i) table[i] *= 1000;
  const TensorId indices = AddInput(net.graph, {"indices", DataType::kInt32, {3}});
  const Graph graph =
      net.Finish({net.Add(ops::kGather, {net.Constant({100, 48}, table), indices})});
  const Graph quantized = QuantizeBy(graph, "extends = 'dynamic'").graph;
  CHECK(WeightBytes(*Compile(quantized)) == std::ssize(table));
  const Floats exact = Evaluate<float>(graph, Ints{7, -1, 0});
  const Floats found = Evaluate<float>(quantized, Ints{7, -1, 0});
  for (size_t i = 0; i < exact.size(); ++i)
    CHECK(std::abs(found[i] - exact[i]) <= (i < 96 ? 1.0F : 1000) / 254);
  CHECK_ERROR(Evaluate<float>(quantized, Ints{0, 100, 0}), "index 100 is outside");
}

TEST_CASE("only the operators that know them take scales for each row or block") {
  Graph graph;
  const TensorId x = AddInput(graph, {.name = "x", .shape = {2, 3}});
  const TensorId rows = AddNode(graph, ops::kQuantize, {x},
                                {"rows", DataType::kInt8, {}, Format::PerRow(1).quantization});
  CHECK(graph.View(rows).bytes() == 8 + 2 * 8);
  const Quantization blocks{{1, 2, 3, 4}, {0}, 1, Granularity::kBlock, 2};
  const TensorId codes =
      AddConstant(graph, {"codes", DataType::kInt8, {2, 3}, blocks}, std::vector<int8_t>(6, 10));
  graph.outputs = {AddNode(graph, ops::kDequantize, {codes}, {"real"})};
  CHECK(Evaluate<float>(graph, Floats(6)) == Floats{10, 10, 20, 30, 30, 40});
  for (const auto& [id, message] : {std::pair(rows, "each row"), {codes, "each block"}}) {
    Graph wrong = graph;
    wrong.nodes.push_back(
        {"cast", &ops::kCast, {id}, {wrong.AddTensor({"cast", DataType::kInt32, {2, 3}})}});
    CHECK_ERROR(Compile(wrong), message);
  }
  graph[codes].quantization.block = 3;
  CHECK_ERROR(Compile(graph), "do not fit blocks of 3");
}

TEST_CASE("other operators on ranges found at run time") {
  Operand table{{10, 100}, {}};
  Operand row{{100}, {}};
  for (int i = 0; i < 1000; ++i) table.values.push_back(static_cast<float>(i % 256) / 256);
  for (int i = 0; i < 100; ++i) row.values.push_back(static_cast<float>((i + 23) % 123 - 50));
  Check(ops::kAdd, {table, row});
  Check(ops::kMul, {table, row});
  Check(ops::kSub, {Counting({2, 6}), Counting({6})});
  Check(ops::kConcat, {Counting({2, 6}), Counting({2, 6}, 13)}, {{ops::kAxis, 1}});
  Check(ops::kAveragePool, {Counting({1, 3, 4, 1})}, {{ops::kWindowSize, Ints{2, 2}}});
  Check(ops::kMaxPool, {Counting({1, 3, 4, 1})},
        {{ops::kWindowSize, Ints{2, 2}}, {ops::kClamp, Floats{0, 6}}});
  Check(ops::kClip, {Counting({12}, -5)}, {{ops::kClamp, Floats{0, INFINITY}}});
  Check(ops::kClip, {Counting({12})}, {{ops::kClamp, Floats{0, 6}}});
  Check(ops::kReshape, {Counting({12})}, {{ops::kShape, Ints{3, 4}}});
  Check(ops::kPad, {Counting({2, 6}, -3)}, {{ops::kAmounts, Ints{1, 0, 2, 1}}});
  Check(ops::kPad, {Counting({2, 6}), {{1}, {-40}, true}}, {{ops::kAmounts, Ints{1, 0, 2, 1}}});
  Check(ops::kMaximum, {Counting({2, 6}), Counting({6}, 4)});
  Check(ops::kSoftmax, {Counting({2, 6})});
  Check(ops::kResizeBilinear, {{{1, 128, 128, 1}, Floats(size_t{128} * 128, 100)}},
        {{ops::kSize, Ints{256, 256}}, {ops::kCoordinates, ops::Coordinates::kAlignCorners}});
}

BACKEND_TEST_CASE("a dynamic chain has the same bits, and no sample depends on its batch") {
  Net net;
  const Attributes same{{ops::kSamePadding, true}};
  const TensorId first = net.Relu(net.Conv(net.Input({2, 9, 9, 5}), 20, 3, same));
  const TensorId second = net.Add(ops::kDepthwiseConv, {first, net.Random({1, 3, 3, 20})}, same);
  const TensorId joined = net.Add(
      ops::kPad,
      {net.Add(ops::kConcat, {net.Add(ops::kAdd, {first, second}), second}, {{ops::kAxis, 3}})},
      {{ops::kAmounts, Ints{0, 0, 1, 0, 0, 1, 0, 8}}});
  const Graph graph = net.Finish({net.Add(
      ops::kSoftmax, {net.Dense(net.Add(ops::kMean, {joined}, {{ops::kAxes, Ints{1, 2}}}), 7)})});
  const Graph quantized = QuantizeBy(graph, "extends = 'dynamic'").graph;
  CHECK(IntegerShare(*Compile(quantized)) == 1);
  Floats values = RandomFloats(810, 3);
  const std::vector<Bytes> expected = RunGraph(quantized, {ToBytes(values)});
  CHECK(RunGraph(quantized, {ToBytes(values)}, {backend.name}) == expected);
  for (size_t i = 405; i < values.size(); ++i) values[i] *= 50;
  const Floats beside_larger =
      FromBytes<float>(RunGraph(quantized, {ToBytes(values)}, {backend.name})[0]);
  CHECK(std::equal(beside_larger.begin(), beside_larger.begin() + 7,
                   FromBytes<float>(expected[0]).begin()));
  CHECK(WorstSqnr(Compare(graph, quantized, MemorySamples(graph, 4, 1))) > 20);
  const Runner runner(Compile(quantized), RunOptions{backend.name});
  for (const Step& step : runner.prepared().steps()) {
    const bool multiplies = Macs(runner.model().node(step.first_node)) > 0;
    if (multiplies && std::string_view(backend.name).starts_with("avx"))
      CHECK(step.backend == backend.chain[0]);
  }
}

}  // namespace
}  // namespace octavo::testing
