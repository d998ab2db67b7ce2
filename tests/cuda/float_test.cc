// The kernels on floats and plain integers, norms and attention, on an emulated device.

#include <cmath>

#include "graph/ir/format.h"
#include "runtime/ops/all.h"
#include "tests/cuda/float_cases.h"
#include "tests/cuda/trial.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

// `tile` sets the size of the teams, which small problems would otherwise have as large as can be.
void Compare(const KernelCase& test, std::optional<int> tile = {}) {
  Trial trial(test.model);
  trial.device.settings.tile = tile;
  CHECK_MESSAGE(trial.AllOnDevice(), test.description, trial.Steps());
  CHECK_MESSAGE(trial.Agrees(test.inputs), test.description);
}

void CompareFloatCases(uint32_t rounds) {
  for (uint32_t seed = 0; seed < rounds * kFloatCaseKinds; ++seed) {
    CAPTURE(seed);
    Compare(MakeFloatCase(seed));
  }
}

TEST_CASE("the float kernels give the reference's bits") { CompareFloatCases(20); }

TEST_CASE("many more float kernels give the reference's bits" * doctest::test_suite("full")) {
  CompareFloatCases(200);
}

TEST_CASE("an encoder's attention is exact") {
  Compare(MakeEncoderAttentionCase(DataType::kFloat32, 3, 50, 3, 32));
  Compare(MakeEncoderAttentionCase(DataType::kInt16, 2, 130, 1, 64));
}

TEST_CASE("attention and row passes are exact with teams of every size") {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    for (const uint32_t kind : {0, 1})
      Compare(MakeFloatCase((seed + 200) * kFloatCaseKinds + kind), seed % 4);
  }
}

// Two nodes with the same operands and mask. A mask that is state is written between them.
KernelCase SharedMaskCase(bool is_state, ops::EmptyRows second) {
  Graph graph;
  const Shape shape = {1, 1, 4, 4};
  const TensorId x = AddInput(graph, {.name = "x", .shape = {1, 4, 24}});
  const TensorId given = AddInput(graph, {"given", DataType::kBool, shape});
  const TensorId mask =
      is_state ? graph.AddTensor({"mask", DataType::kBool, shape, {}, TensorKind::kState}) : given;
  const auto attend = [&](const char* name, ops::EmptyRows empty_rows) {
    const Attributes attributes{{ops::kHeads, 2},
                                {ops::kScoreScale, 0.5F},
                                {ops::kInIntegers, true},
                                {ops::kEmptyRows, empty_rows}};
    graph.outputs.push_back(AddNode(graph, ops::kAttention, {x, kNoTensor, kNoTensor, mask},
                                    {.name = name}, attributes));
  };
  attend("first", ops::EmptyRows::kZero);
  if (is_state) graph.nodes.push_back({"keep", &ops::kAssign, {mask, given}, {}});
  attend("second", second);
  const std::vector<uint8_t> seen = {0, 0, 0, 0, 1, 0, 0, 0, 1, 1, 0, 1, 0, 1, 1, 1};
  return {"a shared mask", Compile(graph), {ToBytes(RandomFloats(96, 0)), ToBytes(seen)}};
}

TEST_CASE("two attention nodes share a mask's offsets only if those are the same") {
  Compare(SharedMaskCase(/*is_state=*/false, ops::EmptyRows::kZero));
  Compare(SharedMaskCase(/*is_state=*/false, ops::EmptyRows::kUniform));
  Compare(SharedMaskCase(/*is_state=*/true, ops::EmptyRows::kZero));
}

TEST_CASE("a row that is not finite has codes of zero, and spares the others") {
  for (const int32_t length : {6, 8, 5000}) {
    Graph graph;
    const TensorId x = AddInput(graph, {.name = "x", .shape = {2, length}});
    graph.outputs = {AddNode(graph, ops::kQuantize, {x},
                             {"codes", DataType::kInt8, {}, Format::PerRow(1).quantization})};
    Floats values = RandomFloats(size_t{2} * length, 0);
    values[length - 1] = -INFINITY;
    Compare({"an infinity", Compile(graph), {ToBytes(values)}});
  }
}

TEST_CASE("a head with an operand that is not finite gives NaN, and spares the others") {
  for (const size_t at : {0, 16, 32}) {
    KernelCase test = MakeEncoderAttentionCase(DataType::kFloat32, 1, 5, 2, 8);
    Floats operands = FromBytes<float>(test.inputs[0]);
    operands[at] = INFINITY;
    test.inputs[0] = ToBytes(operands);
    Compare(test);
  }
}

TEST_CASE("functions of the maths library stay on the CPU") {
  const auto on_device = [](const Operator& op, const Attributes& attributes) {
    Graph graph;
    const TensorId x = AddInput(graph, {.name = "x", .shape = {1, 4}});
    const std::vector inputs(op.family->min_inputs, x);
    graph.outputs = {AddNode(graph, op, inputs, {.name = "y"}, attributes)};
    return Trial(Compile(graph)).AllOnDevice();
  };
  CHECK(on_device(ops::kSqrt, {}));
  CHECK(on_device(ops::kExp, {{kStrict, true}}));
  CHECK_FALSE(on_device(ops::kExp, {}));
  CHECK_FALSE(on_device(ops::kSoftmax, {}));
  CHECK_FALSE(on_device(ops::kPow, {}));
}

TEST_CASE("an index outside an embedding's table is an error") {
  Graph graph;
  const TensorId table = AddConstant(graph, {"table", DataType::kInt8, {2, 2}, {{0.5F}, {0}}},
                                     std::vector<int8_t>{1, 2, 3, 4});
  const TensorId index = AddInput(graph, {"index", DataType::kInt32, {1}});
  graph.outputs = {AddNode(graph, ops::kEmbedding, {table, index}, {.name = "row"})};
  Trial trial(Compile(graph));
  CHECK_ERROR(Invoke(trial.runner, {ToBytes(Ints{2})}), "an index is outside its axis");
  CHECK(trial.Agrees({ToBytes(Ints{-2})}));
}

}  // namespace
}  // namespace octavo::testing
