// The operator against TensorFlow's, and the training rewrite.

#include <cmath>

#include "data/npz.h"
#include "graph/edit/builder.h"
#include "graph/ir/check.h"
#include "quantizer/gradients/tape.h"
#include "quantizer/training/rewrite.h"
#include "runtime/ops/all.h"
#include "tests/support/graphs.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

using training::InsertFakeQuants;

struct OracleCase {
  Floats operator[](const char* name) const {
    const Array array = file.Open(name);
    const int64_t length = array.elements() / array.shape()[0];
    const std::vector<double> values = array.ReadNumbers(row * length, length);
    return {values.begin(), values.end()};
  }

  const NpzReader& file;
  int64_t row;
};

Floats ToFloats(std::span<const float> values) { return {values.begin(), values.end()}; }

// With `middle` the channels lie along the first of two axes, between which the data is transposed.
void CheckCase(const OracleCase& test, const char* backend, bool middle) {
  const Floats settings = test["settings"];
  const int form = static_cast<int>(settings[0]);
  const int32_t count = form == 2 ? 4 : 1;
  const auto first = [&](const char* name) {
    return ToFloats(std::span<const float>(test[name]).first(count));
  };
  Graph graph;
  Builder builder(graph, "test");
  std::vector<TensorId> variables = {AddInput(graph, {.name = "x", .shape = {1, 5, 4}})};
  std::vector<TensorId> operands = {middle ? builder.Transpose(variables[0], {0, 2, 1})
                                           : variables[0]};
  Attributes attributes = {{ops::kBits, static_cast<int>(settings[1])},
                           {ops::kNarrow, Ints{static_cast<int>(settings[2])}}};
  if (middle) attributes.Set(ops::kAxis, 1);
  if (form == 0) attributes.Set(ops::kRange, Floats{test["lows"][0], test["highs"][0]});
  for (const char* name : {"lows", "highs"}) {
    if (form > 0)
      operands.push_back(variables.emplace_back(builder.Constant({count}, first(name))));
  }
  const TensorId y = builder.Add(ops::kFakeQuant, operands, attributes);
  graph.outputs = {middle ? builder.Transpose(y, {0, 2, 1}) : y};
  const std::vector<Bytes> inputs = {ToBytes(test["input"])};
  CHECK(FromBytes<float>(RunGraph(graph, inputs, {.backend = backend})[0]) == test["output"]);

  training::Tape tape(graph, Compile(graph), variables);
  tape.Forward(inputs);
  std::ranges::copy(test["incoming"], tape.gradient(graph.outputs[0]).begin());
  tape.Backpropagate();
  CHECK(ToFloats(tape.gradient(variables[0])) == test["by_input"]);
  if (form == 0) return;
  CHECK(ToFloats(tape.gradient(variables[1])) == first("by_lows"));
  CHECK(ToFloats(tape.gradient(variables[2])) == first("by_highs"));
}

BACKEND_TEST_CASE("fake quantization and its gradients are TensorFlow's") {
  const NpzReader file(DataFile::Open(SourcePath("tests/training/fake_quant_cases.npz")));
  const int64_t count = file.Open("settings").shape()[0];
  REQUIRE(count == 72);
  for (int64_t row = 0; row < count; ++row) {
    CAPTURE(row);
    for (const bool middle : {false, true}) CheckCase({file, row}, backend.name, middle);
  }
}

BACKEND_TEST_CASE("fake quantization gives the reference's bits") {
  Floats values = RandomFloats(1001, 1, -3, 2);
  for (const bool measured : {true, false}) {
    for (const float odd : {0.0F, NAN}) {
      values[500] = odd;
      Graph graph;
      Attributes attributes = {{ops::kBits, 7}, {ops::kNarrow, true}};
      if (!measured) attributes.Set(ops::kRange, Floats{-1.3F, 0.9F});
      graph.outputs = {AddNode(graph, ops::kFakeQuant,
                               {AddInput(graph, {.name = "x", .shape = {1001}})}, {.name = "y"},
                               attributes)};
      CHECK(RunGraph(graph, {ToBytes(values)}, {.backend = backend.name}) ==
            RunGraph(graph, {ToBytes(values)}));
    }
  }
}

BACKEND_TEST_CASE("a range without zero is an error") {
  Graph graph;
  const auto input = [&](const char* name) { return AddInput(graph, {.name = name}); };
  graph.outputs = {AddNode(graph, ops::kFakeQuant, {input("x"), input("low"), input("high")},
                           {.name = "y"}, {{ops::kBits, 8}})};
  for (const auto& range : {Range{1, 2}, Range{-2, -1}, Range{0, 0}, Range{NAN, 1}}) {
    const std::vector<Bytes> inputs = {ToBytes(Floats{0}), ToBytes(Floats{range.min}),
                                       ToBytes(Floats{range.max})};
    CHECK_ERROR(RunGraph(graph, inputs, {.backend = backend.name}),
                "min <= 0 <= max and min < max");
  }
}

// Builds without folding, which would leave nothing of a graph of constants.
struct Sketch {
  TensorId Constant(const char* name) {
    return AddConstant(graph, {.name = name, .shape = {2, 2}}, Floats{1, -2, 3, 4});
  }
  TensorId Op(const Operator& op, const std::string& name, std::vector<TensorId> inputs,
              Attributes attributes = {}) {
    return graph.outputs.emplace_back(
        AddNode(graph, op, std::move(inputs), {.name = name}, std::move(attributes)));
  }
  TensorId Identity(const char* name, TensorId x) {
    return Op(ops::kReshape, name, {x}, {{ops::kShape, Ints{2, 2}}});
  }
  TensorId Clip(const char* name, TensorId x, float top) {
    return Op(ops::kClip, name, {x}, {{ops::kClamp, Floats{0, top}}});
  }

  // By the tensor that each fake_quant node reads.
  std::map<std::string, std::string> Rewritten(const Statistics* statistics = nullptr) const {
    Graph result = graph;
    InsertFakeQuants(result, 8, statistics);
    Validate(result);
    std::map<std::string, std::string> found;
    for (const Node& node : result.nodes) {
      if (node.op != &ops::kFakeQuant) continue;
      const GraphNode view(result, node);
      std::string& text = found[view.input(0).name];
      text += view.get(ops::kNarrow) ? "signed" : "unsigned";
      for (const float end : view.get(ops::kRange)) text += " " + std::to_string(std::lround(end));
    }
    return found;
  }

  Graph graph;
};

using Found = std::map<std::string, std::string>;

TEST_CASE("the rewrite shares nodes, and leaves gradients alone") {
  Sketch sketch;
  const TensorId relu = sketch.Clip("relu", sketch.Constant("a"), INFINITY);
  const TensorId identity = sketch.Identity("identity", sketch.Constant("b"));
  const TensorId first = sketch.Op(ops::kMatMul, "m1", {relu, identity});
  const TensorId second = sketch.Op(ops::kMatMul, "m2", {identity, sketch.Constant("c")});
  const Found expected = {{"relu", "unsigned"}, {"identity", "signed"}, {"c", "signed"}};
  CHECK(sketch.Rewritten() == expected);
  sketch.Op(ops::kMatMul, "gradients/m3", {first, second});
  CHECK(sketch.Rewritten() == expected);
  sketch.Op(ops::kMatMul, "m4", {first, second});
  CHECK_ERROR(sketch.Rewritten(), "the range of 'm1', 'm2'");
}

TEST_CASE("the rewrite takes ranges from producers, and then from calibration") {
  Sketch sketch;
  const TensorId x = AddInput(sketch.graph, {.name = "x", .shape = {2, 2}});
  const TensorId relu6 = sketch.Identity("reshaped", sketch.Clip("relu6", x, 6));
  sketch.Op(ops::kMatMul, "m1", {relu6, sketch.Op(ops::kLogistic, "logistic", {x})});
  const TensorId product = sketch.Op(ops::kMatMul, "m2", {sketch.Op(ops::kTanh, "tanh", {x}), x});
  Found expected = {{"reshaped", "unsigned 0 6"},
                    {"logistic", "unsigned 0 1"},
                    {"tanh", "signed -1 1"},
                    {"x", "signed"}};
  CHECK(sketch.Rewritten() == expected);

  sketch.Op(ops::kMatMul, "m3", {product, product});
  Statistics statistics;
  statistics.tensors["x"].range = {-3, 5};
  statistics.tensors["m2"].range = {2, 9};
  expected["x"] = "unsigned -3 5";
  expected["m2"] = "unsigned 0 9";
  CHECK(sketch.Rewritten(&statistics) == expected);
  CHECK_ERROR(InsertFakeQuants(sketch.graph, 17), "2 to 16 bits");
}

}  // namespace
}  // namespace octavo::testing
