// A graph or file that breaks one rule, and no other, is refused for that rule.

#include <cstring>

#include "graph/ir/check.h"
#include "schema/octavo_generated.h"
#include "support/error.h"
#include "tests/support/quantizing.h"
#include "tests/support/recurrent.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

using enum DataType;

// Of a graph of one node. An operand without a name is omitted.
std::string Refusal(const Operator& op, const std::vector<Tensor>& operands, const Tensor& output) {
  return ErrorOf([&] {
    Graph graph;
    std::vector<TensorId> inputs;
    inputs.reserve(operands.size());
    for (const Tensor& operand : operands)
      inputs.push_back(operand.name.empty() ? kNoTensor : AddInput(graph, operand));
    graph.outputs = {AddNode(graph, op, inputs, output)};
    Validate(graph);
  });
}

TEST_CASE("a node that keeps its codes takes no scale per channel on either side") {
  const Tensor plain{"x", kInt8, {2, 2}, {{0.5F}, {0}}};
  const Tensor channels{"y", kInt8, {2, 2}, {{0.5F, 0.25F}, {0, 0}, 1}};
  Graph graph;
  const TensorId x = graph.AddTensor(plain);
  const TensorId y = graph.AddTensor(channels);
  CHECK(ops::CheckSameCodes(graph.View(x), graph.View(x)).ok());
  for (const auto& [from, to] : {std::pair(x, y), std::pair(y, x)}) {
    CHECK_ERROR(ThrowIfFailed(ops::CheckSameCodes(graph.View(from), graph.View(to))),
                "a scale per channel");
  }
}

TEST_CASE("a rescale to a given range writes codes") {
  const std::vector<Tensor> operands = {{"x", kFloat32, {4}}, {}, {}, {}, {"to", kFloat32, {2}}};
  CHECK(Refusal(ops::kRescale, operands, {"y", kInt8, {}, {{1}, {0}}}) == "no error");
  CHECK_CONTAINS(Refusal(ops::kRescale, operands, {"y", kFloat32}), "output is float32");
}

TEST_CASE("only state can be assigned") {
  Graph graph;
  const TensorId x = AddInput(graph, {.name = "x", .shape = {2}});
  const TensorId y = AddInput(graph, {.name = "y", .shape = {2}});
  graph.nodes.push_back({"store", &ops::kAssign, {x, y}, {}});
  graph.outputs = {y};
  CHECK_ERROR(Validate(graph), "'x' is not state");
}

TEST_CASE("an LSTM takes no option of a GRU") {
  Graph graph = Recurrent(0, 2, 1, 3);
  const auto lstm = std::ranges::find(graph.nodes, &ops::kLstm, &Node::op);
  REQUIRE(lstm != graph.nodes.end());
  lstm->attributes.Set(ops::kResetAfter, true);
  CHECK_ERROR(Validate(graph), "an LSTM has no reset gate");
}

TEST_CASE("the scales of rows count toward a tensor's limit") {
  const auto refusal = [](int32_t rows) {
    Graph graph;
    const TensorId x =
        graph.AddTensor({"x", kInt8, {rows, 8}, {.axis = 1, .granularity = Granularity::kRow}});
    return ErrorOf([&] { ThrowIfFailed(CheckTensor(graph.View(x))); });
  };
  CHECK(refusal(1 << 26) == "no error");
  CHECK_CONTAINS(refusal(1 << 27), "exceeds the limit of 2147483647 bytes");
}

TEST_CASE("a product of extents saturates with its sign") {
  constexpr int64_t kHuge = int64_t{1} << 32;  // Its square wraps to 0.
  const auto product = [](int64_t left, int64_t right) {
    return Apply(Expression::Operation::kMultiply, left, right);
  };
  CHECK(product(kHuge, kHuge) == kLargestExpression);
  CHECK(product(-kHuge, -kHuge) == kLargestExpression);
  CHECK(product(kHuge, -kHuge) == -kLargestExpression);
}

TEST_CASE("what a node writes cannot also be a model's input") {
  Net net;
  const TensorId x = net.Input({4});
  AlignedBuffer file(Compile(net.Finish({x, net.Add(ops::kNeg, {x})})).bytes());
  // Its list of outputs serves as that of its inputs too.
  const schema::Model* root = schema::GetModel(file.span().data());
  auto* table = reinterpret_cast<flatbuffers::Table*>(const_cast<schema::Model*>(root));
  uint8_t* field = table->GetAddressOf(schema::Model::VT_INPUTS);
  const auto offset =
      static_cast<uint32_t>(reinterpret_cast<const uint8_t*>(root->outputs()) - field);
  std::memcpy(field, &offset, sizeof offset);
  CHECK_ERROR(OwnedModel(std::move(file)), "written elsewhere");
}

}  // namespace
}  // namespace octavo::testing
