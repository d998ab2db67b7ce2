// Where TensorFlow Lite aborts or wraps around.

#include "runtime/ops/all.h"
#include "tests/support/graphs.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

TEST_CASE("a flat softmax of 600 classes gives each its share") {
  Graph graph;
  const TensorId x = AddInput(graph, {"x", DataType::kInt8, {1, 600}, {{0.1F}, {0}}});
  graph.outputs = {
      AddNode(graph, ops::kSoftmax, {x}, {"y", DataType::kInt16, {}, {{0x1p-16F}, {INT16_MIN}}})};
  CHECK(Evaluate<int16_t>(graph, std::vector<int8_t>(600, 5)) ==
        std::vector<int16_t>(600, INT16_MIN + 109));
}

TEST_CASE("an int16 sum beyond 32 bits is right") {
  constexpr int32_t kCount = 200'000;
  Graph graph;
  const TensorId x = AddInput(graph, {"x", DataType::kInt16, {kCount}, {{1}, {0}}});
  graph.outputs = {AddNode(graph, ops::kSum, {x}, {"y", DataType::kInt16, {}, {{kCount}, {0}}},
                           {{ops::kAxes, Ints{0}}})};
  CHECK(Evaluate<int16_t>(graph, std::vector<int16_t>(kCount, 30'000)) ==
        std::vector<int16_t>{30'000});
}

TEST_CASE("an index out of range fails the run") {
  Graph graph;
  const TensorId table = AddConstant(graph, {.name = "table", .shape = {3}}, Floats{1, 2, 3});
  graph.outputs = {
      AddNode(graph, ops::kGather, {table, AddInput(graph, {"i", DataType::kInt32, {1}})}, {"y"})};
  CHECK(Evaluate<float>(graph, Ints{-1}) == Floats{3});
  CHECK_ERROR(Evaluate<float>(graph, Ints{3}), "'y' (gather): index 3 is outside an axis of 3");
}

}  // namespace
}  // namespace octavo::testing
