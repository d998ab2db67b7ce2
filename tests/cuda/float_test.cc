// The kernels on floats and plain integers, norms and attention, on an emulated device.

#include <cmath>

#include "runtime/ops/all.h"
#include "tests/cuda/float_cases.h"
#include "tests/cuda/trial.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

void Compare(const KernelCase& test) {
  Trial trial(test.model);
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

TEST_CASE("attention is exact where a warp takes many keys alone" * doctest::test_suite("full")) {
  Compare(MakeEncoderAttentionCase(DataType::kFloat32, 35, 70, 12, 8));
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
