// Every gradient against finite differences.

#include <cmath>
#include <set>

#include "graph/edit/builder.h"
#include "quantizer/gradients/tape.h"
#include "runtime/ops/all.h"
#include "tests/support/graphs.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

struct Operand {
  Operand(std::initializer_list<int32_t> extents) : shape(extents) {}
  Operand(const Shape& own_shape, Ints own_indices, DataType own_type = DataType::kInt32)
      : shape(own_shape), indices(std::move(own_indices)), type(own_type) {}

  Shape shape;
  Ints indices;
  DataType type = DataType::kFloat32;
  TensorKind kind = TensorKind::kActivation;  // Of a float one. Only an input has a gradient.
};

Operand OfKind(TensorKind kind, Operand operand) {
  operand.kind = kind;
  return operand;
}

struct Case {
  const Operator* op;
  std::vector<Operand> operands;
  Attributes attributes = {};
  Range values = {-2, 2};
};

// Evenly spaced and shuffled, so that no two are close enough to change places.
Floats DistinctValues(int64_t count, uint32_t seed, const Range& range) {
  const Floats keys = RandomFloats(count, seed);
  Floats values;
  for (const float key : keys) {
    const auto rank = std::ranges::count_if(keys, [&](float other) { return other < key; });
    const float place = (static_cast<float>(rank) + 0.13F + 0.21F * static_cast<float>(seed)) /
                        static_cast<float>(count);
    values.push_back(range.min + (range.max - range.min) * place);
  }
  return values;
}

void Check(const Case& test) {
  Graph graph;
  Builder builder(graph, "test");
  std::vector<TensorId> operands;
  std::vector<Floats> values;
  for (const Operand& operand : test.operands) {
    if (operand.shape.elements() == 0) {
      operands.push_back(kNoTensor);
    } else if (operand.kind == TensorKind::kState) {
      operands.push_back(
          graph.AddTensor({.name = "state", .shape = operand.shape, .kind = operand.kind}));
    } else if (operand.kind == TensorKind::kConstant) {
      operands.push_back(
          builder.Constant(operand.shape, RandomFloats(operand.shape.elements(), operands.size())));
    } else if (operand.type == DataType::kFloat32) {
      operands.push_back(
          AddInput(graph, {.name = std::to_string(values.size()), .shape = operand.shape}));
      values.push_back(DistinctValues(operand.shape.elements(), values.size(), test.values));
    } else {
      operands.push_back(builder.ConstantLike(builder.Temporary(operand.type), operand.shape,
                                              {operand.indices.begin(), operand.indices.end()}));
    }
  }
  const TensorId output =
      builder.Add(*test.op, operands, test.attributes, builder.Temporary(DataType::kFloat32));
  graph.outputs = {output};
  const Floats weights = RandomFloats(graph[output].shape.elements(), 9);
  training::Tape tape(graph, Compile(graph), graph.inputs);
  const auto loss = [&] {
    std::vector<Bytes> inputs;
    for (const Floats& own : values) inputs.push_back(ToBytes(own));
    tape.Forward(inputs);
    double sum = 0;
    for (size_t i = 0; i < weights.size(); ++i) sum += double{weights[i]} * tape.value(output)[i];
    return sum;
  };
  loss();
  std::ranges::copy(weights, tape.gradient(output).begin());
  tape.Backpropagate();
  // Float32's rounding over the step is then about 1e-4 of the results' size.
  constexpr float kStep = 0x1p-9F;
  double largest = 0;
  for (size_t input = 0; input < values.size(); ++input) {
    for (size_t i = 0; i < values[input].size(); ++i) {
      const float value = values[input][i];
      values[input][i] = value + kStep;
      const double above = loss();
      values[input][i] = value - kStep;
      const double slope = (above - loss()) / (2 * kStep);
      values[input][i] = value;
      const double found = tape.gradient(graph.inputs[input])[i];
      largest = std::max(largest, std::abs(found));
      CHECK_MESSAGE(std::abs(found - slope) <= 3e-3 * (1 + std::abs(slope)),
                    std::string(test.op->name), " input ", input, "[", i, "]: ", found, " for ",
                    slope);
    }
  }
  CHECK_MESSAGE(largest > 0.01, std::string(test.op->name));
}

std::vector<Case> LayerCases() {
  const Attributes window = {{ops::kStrides, Ints{2, 1}},
                             {ops::kDilations, Ints{1, 2}},
                             {ops::kPadding, Ints{1, 0, 2, 1}}};
  const Range small = {-0.5F, 0.5F};
  std::vector<Case> cases = {
      {&ops::kConv, {{2, 5, 4, 4}, {6, 3, 2, 2}, {6}}, window, small},
      {&ops::kConv, {{1, 12, 12, 1}, {2, 3, 3, 1}}, {{ops::kSamePadding, true}}, small},
      {&ops::kDepthwiseConv, {{2, 5, 4, 3}, {1, 3, 2, 3}, {3}}, window, small},
      {&ops::kDepthwiseConv, {{1, 5, 4, 2}, {1, 3, 2, 6}}, window, small},
      {&ops::kTransposeConv, {{2, 3, 4, 4}, {6, 3, 2, 2}, {6}}, window, small},
      {&ops::kFullyConnected,
       {{2, 3, 5}, {4, 5}, {4}},
       {{ops::kKeepDims, true}, {ops::kClamp, Floats{0, 3}}}},
      {&ops::kMatMul, {{2, 1, 3, 4}, {3, 4, 2}}},
      {&ops::kMatMul, {{2, 4, 3}, {5, 4}}, {{ops::kTransposed, Ints{1, 1}}}},
      {&ops::kSoftmax, {{3, 5}}, {{ops::kBeta, 1.5F}}},
      {&ops::kLogSoftmax, {{3, 5}}},
      {&ops::kL2Normalize, {{3, 5}}},
      {&ops::kLayerNorm, {{3, 5}, {5}, {5}}, {{ops::kEpsilon, 0.1F}}},
      {&ops::kLayerNorm, {{3, 5}, {5}, {5}}, {{ops::kEpsilon, 0.1F}, {ops::kRms, true}}},
  };
  for (const Operator* op : {&ops::kAveragePool, &ops::kMaxPool}) {
    cases.push_back({op,
                     {{2, 5, 4, 2}},
                     {{ops::kWindowSize, Ints{3, 2}},
                      {ops::kStrides, Ints{2, 1}},
                      {ops::kPadding, Ints{1, 1, 0, 1}}}});
  }
  for (const Operator* op :
       {&ops::kMean, &ops::kSum, &ops::kProduct, &ops::kReduceMax, &ops::kReduceMin}) {
    cases.push_back({op, {{2, 3, 2}}, {{ops::kAxes, Ints{0, 2}}}});
  }
  return cases;
}

std::vector<Case> MovementCases() {
  const Attributes second = {{ops::kAxis, 1}};
  const Attributes size = {{ops::kSize, Ints{5, 3}},
                           {ops::kCoordinates, ops::Coordinates::kHalfPixel}};
  return {
      {&ops::kReshape, {{2, 6}}, {{ops::kShape, Ints{4, 3}}}},
      {&ops::kCast, {{5}}},
      {&ops::kTranspose, {{2, 3, 4}}, {{ops::kPermutation, Ints{2, 0, 1}}}},
      {&ops::kSlice, {{3, 6}}, {{ops::kRanges, Ints{1, 3, 1, 5, 0, -2}}}},
      {&ops::kTile, {{2, 3}}, {{ops::kRepeats, Ints{2, 3}}}},
      {&ops::kConcat, {{2, 1, 2}, {2, 3, 2}}, second},
      {&ops::kPad, {{2, 3}}, {{ops::kAmounts, Ints{1, 0, 2, 1}}}},
      {&ops::kPad, {{2, 3}, {1}}, {{ops::kAmounts, Ints{1, 0, 2, 1}}}},
      {&ops::kPad,
       {{2, 3}},
       {{ops::kAmounts, Ints{1, 0, 2, 1}}, {ops::kPadMode, ops::PadMode::kReflect}}},
      {&ops::kGather, {{2, 4}, {{3}, {3, 0, 3}}}, second},
      {&ops::kGatherNd, {{3, 2}, {{2, 1}, {2, 0}}}},
      {&ops::kGatherElements, {{2, 3}, {{2, 2}, {2, 2, 0, 1}}}, second},
      {&ops::kScatterNd, {{3, 2}, {{2, 1}, {2, 0}}, {2, 2}}},
      {&ops::kScatterElements, {{2, 3}, {{2, 1}, {2, 0}}, {2, 1}}, second},
      {&ops::kSelect, {{{3}, {1, 0, 1}, DataType::kBool}, {2, 3}, {2, 1}}},
      {&ops::kBranch, {{{1}, {0}, DataType::kBool}, {2, 3}, {2, 3}}},
      {&ops::kResizeBilinear, {{2, 3, 4, 2}}, size},
      {&ops::kResizeNearest, {{2, 3, 4, 2}}, size},
  };
}

std::vector<Case> ElementwiseCases() {
  const std::set<const Operator*> positive = {&ops::kLog,  &ops::kReciprocal, &ops::kRsqrt,
                                              &ops::kSqrt, &ops::kDiv,        &ops::kPow};
  std::vector<Case> cases = {{&ops::kClip, {{20}}, {{ops::kClamp, Floats{-1, 1}}}}};
  for (const Operator* op : AllOperators()) {
    if (training::FindGradientRule(*op) == nullptr) continue;
    Range values = positive.contains(op) ? Range{0.5F, 2} : Range{-4, 4};
    if (op == &ops::kTan) values = {-1.2F, 1.2F};  // Between its poles.
    if (op->family == &ops::kUnaryFamily)
      cases.push_back({op, {{20}}, {{ops::kAlpha, 0.3F}}, values});
    if (op->family == &ops::kBinaryFamily) cases.push_back({op, {{2, 1, 3}, {4, 1}}, {}, values});
  }
  return cases;
}

// Four heads share the keys and values of two, apart and joined, with and without rotation.
std::vector<Case> CachedAttentionCases() {
  const Operand none = {0};
  const Operand positions({3}, Ints{0, 1, 2});
  const Operand keys = OfKind(TensorKind::kState, {2, 2, 1, 6, 16});
  const Operand values = OfKind(TensorKind::kState, {2, 2, 16, 6});
  const Operand table = OfKind(TensorKind::kConstant, {3, 2});
  const Attributes heads = {{ops::kHeads, 4}, {ops::kScoreScale, 0.7F}};
  Attributes interleaved = heads;
  interleaved.Set(ops::kInterleavedPairs, true);
  const Operator* op = &ops::kCachedAttention;
  return {{op, {{2, 3, 48}, positions, keys, values}, heads, {-1, 1}},
          {op,
           {{2, 3, 48}, positions, keys, values, none, none, none, table, table},
           interleaved,
           {-1, 1}},
          {op,
           {{2, 3, 24}, positions, keys, values, {2, 3, 12}, {2, 3, 12}, none, table, table},
           heads,
           {-1, 1}}};
}

TEST_CASE("gradients agree with finite differences") {
  std::set<const Operator*> checked = {&ops::kFakeQuant};  // Its own is not its slope.
  for (const std::vector<Case>& cases :
       {LayerCases(), MovementCases(), ElementwiseCases(), CachedAttentionCases()}) {
    for (const Case& test : cases) {
      Check(test);
      checked.insert(test.op);
    }
  }
  for (const Operator* op : AllOperators()) {
    CHECK_MESSAGE(checked.contains(op) == (training::FindGradientRule(*op) != nullptr),
                  std::string(op->name));
  }
}

TEST_CASE("gradients add up where paths meet") {
  Graph graph;
  Builder builder(graph, "test");
  const TensorId x = AddInput(graph, {.name = "x"});
  graph.outputs = {builder.Add(ops::kAdd, {builder.Add(ops::kMul, {x, x}), x})};
  training::Tape tape(graph, Compile(graph), graph.inputs);
  tape.Forward(std::vector<Bytes>(1, ToBytes(Floats{3})));
  tape.gradient(graph.outputs[0])[0] = 1;
  tape.Backpropagate();
  CHECK(tape.gradient(x)[0] == 7);
}

TEST_CASE("an operator without a gradient is named, if it is in the way") {
  Graph graph;
  const TensorId x = AddInput(graph, {.name = "x"});
  const TensorId y = AddInput(graph, {.name = "y"});
  graph.outputs = {AddNode(
      graph, ops::kAdd, {AddNode(graph, ops::kFloor, {x}, {.name = "steps"}), y}, {.name = "sum"})};
  CHECK_ERROR(training::Tape(graph, Compile(graph), std::vector{x}),
              "no gradient for floor (node 'steps')");
  CHECK_ERROR(training::Tape(graph, Compile(graph), std::vector{y}), "no error");
}

}  // namespace
}  // namespace octavo::testing
