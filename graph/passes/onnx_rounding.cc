#include "graph/passes/onnx_rounding.h"

#include <algorithm>

#include "graph/ir/format.h"
#include "runtime/ops/all.h"
#include "runtime/ops/round_once.h"

namespace octavo::passes {
namespace {

// Near a half, float32 itself puts a few results on either side.
constexpr int kResultsPerMistake = 2000;

bool Rescales(const Operator& op) {
  return op.rule.weights != QuantizationRule::kNone || op.family == &ops::kUnaryFamily ||
         &op == &ops::kMul || &op == &ops::kPrelu || &op == &ops::kMean || &op == &ops::kSum ||
         &op == &ops::kRequantize;
}

float RealValue(const TensorView& tensor, int32_t code) {
  return DequantizeValue(code, tensor.quantization.scale(), tensor.zero_point());
}

float Apply(const NodeView& unary, float x) {
  return static_cast<const ops::UnaryOperator&>(unary.op()).function(x, unary.get(ops::kAlpha));
}

// The mean of an odd number of codes is never a half.
bool HasOddWindows(const NodeView& pool) {
  const auto window = pool.get(ops::kWindowSize);
  return window[0] % 2 == 1 && window[1] % 2 == 1 && !pool.has(ops::kPadding);
}

}  // namespace

bool CanRoundOnce(const Graph& graph, const Node& node, TensorId output) {
  const Operator& op = *node.op;
  if (Rescales(op) || op.family == &ops::kBinaryFamily) return true;
  if (&op == &ops::kAveragePool) {
    return HasOddWindows(GraphNode(graph, node)) &&
           ops::CheckSameCodes(graph.View(node.inputs[0]), graph.View(output)).ok();
  }
  if (&op == &ops::kSoftmax) {
    return graph[output].type == DataType::kInt8 &&
           graph[output].quantization ==
               Format::Fixed(op.rule.output, DataType::kInt8).quantization;
  }
  return op.rule.output == OutputRange::kSameAsInputs && &op != &ops::kResizeBilinear;
}

void RoundOnce(Node& node) {
  if (Rescales(*node.op)) node.attributes.Set(ops::kRoundOnce, true);
}

bool MisroundsHalves(const NodeView& node) {
  const TensorView input = node.input(0);
  const bool binary = node.op().family == &ops::kBinaryFamily && ElementBits(input.type) == 8;
  const bool slopes =
      node.op().family == &ops::kUnaryFamily && node.get(ops::kForm) == ops::UnaryForm::kSlopes;
  if (!binary && !slopes && &node.op() != &ops::kRequantize) return false;
  const float scale = node.output(0).quantization.scale();
  const OutputCodes codes = ops::ReadOutputCodes(node);
  int results = 0;
  int mistakes = 0;
  const auto compare = [&](int32_t found, float real) {
    ++results;
    if (found != QuantizeValue(real, scale, codes, Ties::kToEven)) ++mistakes;
  };
  const CodeRange range = RangeOf(input.type);
  for (int32_t a = range.min; a <= range.max; ++a) {
    const float x = RealValue(input, a);
    if (!binary) {
      const Multiplier factor = ops::Multipliers(node)[slopes && x >= 0 ? 1 : 0];
      compare(codes.ToCode(Rescale(a - input.zero_point(), factor)), slopes ? Apply(node, x) : x);
      continue;
    }
    const ops::QuantizedBinary function = ops::ReadQuantizedBinary(node);
    const TensorView right = node.input(ops::kRight);
    for (int32_t b = range.min; b <= range.max; ++b)
      compare(function(a, b), ops::ApplyExactly(function.kind, x, RealValue(right, b)));
  }
  return mistakes * kResultsPerMistake > results;
}

}  // namespace octavo::passes
