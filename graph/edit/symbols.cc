#include "graph/edit/symbols.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>

#include "graph/edit/builder.h"
#include "runtime/ops/all.h"

namespace octavo {
namespace {

constexpr int64_t kMostSymbols = 256;
constexpr int64_t kLargestDenominator = 1 << 16;
constexpr size_t kMostFlooredQuotients = 64;

// Runs the node on the places of the values.
std::optional<Symbols> Move(const Graph& graph, const Node& node, std::span<const Symbols> moved) {
  Graph scratch;
  Builder builder(scratch, "");
  Dims pool;
  std::vector<TensorId> inputs;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Tensor& tensor = graph[node.inputs[i]];
    if (i >= moved.size()) {
      if (!tensor.is_constant()) return {};
      inputs.push_back(scratch.AddTensor(tensor));
      continue;
    }
    if (moved[i].denominator != moved[0].denominator) return {};
    Ints places(moved[i].numerators.size());
    std::iota(places.begin(), places.end(), pool.rank());
    pool.insert(pool.end(), moved[i].numerators.begin(), moved[i].numerators.end());
    inputs.push_back(builder.Constant(DataType::kInt32, tensor.shape, MakeData(places)));
  }
  Symbols result{{}, moved[0].denominator};
  for (const int32_t place : builder.Integers(builder.Add(*node.op, inputs, node.attributes), ""))
    result.numerators.push_back(pool[place]);
  return result;
}

// Divides toward zero. Exporters restate a window's extent with this division, and the two compare
// equal only if it rounds down instead. Where that is allowed, it is noted for SettleQuotients.
Dim Truncate(Graph& graph, const Dim& dividend, const Dim& divisor) {
  if (divisor == 1) return dividend;
  if (divisor.range().min > 0 && dividend.range().min < 0 && dividend.value() >= 0) {
    auto& [floored, takes_more] = graph.floored;
    Dim quotient = FloorDivide(dividend, divisor);
    if (std::ranges::count(floored, quotient) > 0) return quotient;
    if (takes_more && floored.size() < kMostFlooredQuotients) return floored.emplace_back(quotient);
  }
  return FloorDivide(Max(dividend, 0), divisor) - FloorDivide(Max(0 - dividend, 0), divisor);
}

// The output extents of the strided windows that every run computes, whichever branches it takes.
Dims FindStridedExtents(const Graph& graph) {
  Dims extents;
  std::set<TensorId> needed(graph.outputs.begin(), graph.outputs.end());
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(node.outputs, [&](TensorId id) { return needed.contains(id); }))
      continue;
    needed.insert(node.inputs.begin(),
                  node.op == &ops::kBranch ? node.inputs.begin() + 1 : node.inputs.end());
    if (node.op != &ops::kConv && node.op != &ops::kDepthwiseConv &&
        node.op->family != &ops::kPoolFamily)
      continue;
    const Dims input = graph[node.inputs[0]].dims();
    const Dims output = graph[node.outputs[0]].dims();
    for (const int axis : {1, 2}) {  // Height and width.
      if ((input[axis] - output[axis]).is_open()) extents.push_back(output[axis]);
    }
  }
  return extents;
}

// One result of an elementwise operator on whole numbers.
std::optional<Dim> Combine(Graph& graph, const Operator* op, const Dims& operands) {
  const Dim& a = operands[0];
  if (op->family == &ops::kSelectFamily)
    return a * operands[ops::kIfTrue] + (1 - a) * operands[ops::kIfFalse];
  if (operands.size() != 2) return {};
  const Dim& b = operands[1];
  if (op == &ops::kAdd) return a + b;
  if (op == &ops::kSub) return a - b;
  if (op == &ops::kMul) return a * b;
  if (op == &ops::kMinimum) return Min(a, b);
  if (op == &ops::kMaximum) return Max(a, b);
  if (op == &ops::kEqual) return Equal(a, b);
  if (op == &ops::kNotEqual) return 1 - Equal(a, b);
  if (op == &ops::kLess) return Less(a, b);
  if (op == &ops::kLessEqual) return 1 - Less(b, a);
  if (b.value() <= 0) return {};
  if (op == &ops::kDiv) return Truncate(graph, a, b);
  if (op == &ops::kFloorDiv) return FloorDivide(a, b);
  if (op == &ops::kFloorMod) return a - b * FloorDivide(a, b);
  return {};
}

// Sizes are often scaled in float and then rounded, which fractions follow exactly.
std::optional<Symbols> Round(Graph& graph, const Node& node, DataType type, Symbols value) {
  const bool casts = node.op == &ops::kCast;
  if (casts && type == DataType::kFloat32) return value;
  if (casts ? ElementBits(type) < 32 && type != DataType::kBool
            : node.op != &ops::kFloor && node.op != &ops::kCeil)
    return {};
  for (Dim& dim : value.numerators) {
    if (casts) {
      dim = type == DataType::kBool ? 1 - Equal(dim, 0) : Truncate(graph, dim, value.denominator);
    } else {
      dim = (node.op == &ops::kFloor ? FloorDivide : CeilDivide)(dim, value.denominator);
    }
  }
  return Symbols{value.numerators};
}

std::optional<Symbols> Elementwise(Graph& graph, const Node& node, std::vector<Symbols> operands) {
  const Tensor& output = graph[node.outputs[0]];
  if (operands.size() == 1) return Round(graph, node, output.type, operands[0]);
  const Operator* op = node.op;
  if (op == &ops::kDiv && output.type == DataType::kFloat32) {
    const Symbols divisor = operands[1];
    if (divisor.numerators.size() != 1 || divisor.numerators.is_open() ||
        divisor.numerators[0].value() <= 0 || divisor.numerators[0].value() > kLargestDenominator)
      return {};
    operands[1] = {{divisor.denominator}, divisor.numerators[0].value()};
    op = &ops::kMul;
  }
  Symbols result;
  for (const Symbols& operand : operands) result.denominator *= operand.denominator;
  const bool adds = op == &ops::kAdd || op == &ops::kSub;
  if (result.denominator > (op == &ops::kMul || adds ? kLargestDenominator : 1)) return {};
  for (int32_t i = 0; i < output.shape.elements(); ++i) {
    Dims values;
    for (size_t k = 0; k < operands.size(); ++k) {
      const int32_t place = ops::BroadcastWalk(graph[node.inputs[k]].shape, output.shape)[i];
      values.push_back(operands[k].numerators[place] *
                       (adds ? result.denominator / operands[k].denominator : 1));
    }
    const std::optional<Dim> value = Combine(graph, op, values);
    if (!value) return {};
    result.numerators.push_back(*value);
  }
  return result;
}

}  // namespace

std::optional<Symbols> SymbolsOf(const Graph& graph, TensorId id) {
  if (const auto found = graph.symbols.find(id); found != graph.symbols.end()) return found->second;
  const TensorView tensor = graph.View(id);
  if (!tensor.is_constant() || tensor.is_quantized() || tensor.shape.elements() > kMostSymbols ||
      !ops::CheckComputable("", tensor).ok())
    return {};
  return VisitType(tensor.type, [&]<typename T>(T) -> std::optional<Symbols> {
    const auto values = graph[id].values<T>();
    if constexpr (std::is_integral_v<T>) {
      return Symbols{{values.begin(), values.end()}};
    } else {
      for (int64_t denominator = 1; denominator <= 256; denominator *= 2) {
        Symbols symbols{{}, denominator};
        for (const double value : values) {
          const double scaled = value * static_cast<double>(denominator);
          if (std::abs(scaled) < 0x1p24 && scaled == std::floor(scaled))
            symbols.numerators.emplace_back(static_cast<int64_t>(scaled));
        }
        if (symbols.numerators.size() == values.size()) return symbols;
      }
      return {};
    }
  });
}

std::optional<Symbols> FoldSymbols(Graph& graph, const Node& node) {
  const GraphNode view(graph, node);
  if (node.outputs.size() != 1 || node.attributes.is_open() || view.has(ops::kClamp) ||
      view.output(0).is_quantized() || view.output(0).elements() > kMostSymbols ||
      std::ranges::none_of(node.inputs, [&](TensorId id) { return graph.symbols.contains(id); }))
    return {};
  std::vector<Symbols> operands;
  for (const TensorId id : node.inputs) {
    std::optional<Symbols> symbols = SymbolsOf(graph, id);
    if (!symbols) return {};
    operands.push_back(std::move(*symbols));
  }
  if (node.op->traits.moves_data) return Move(graph, node, operands);
  if (node.op == &ops::kGather) return Move(graph, node, std::span(operands).first(1));
  if (node.op->traits.elementwise || node.op == &ops::kCast)
    return Elementwise(graph, node, std::move(operands));
  if (node.op == &ops::kProduct && view.output(0).elements() == 1 && operands[0].denominator == 1)
    return Symbols{{operands[0].numerators.elements()}};
  return {};
}

std::optional<FlooredQuotients> SettleQuotients(Graph& graph) {
  auto [quotients, is_first] = std::exchange(graph.floored, {});
  if (quotients.empty()) return {};
  // Only a count can leave a tensor empty. Without one, a window that has no place is an error.
  if (std::ranges::count(graph.axes, AxisKind::kCount, &OpenAxis::kind) > 0)
    return FlooredQuotients();
  const Dims extents = FindStridedExtents(graph);
  const auto may_be_negative = [&](const Dim& quotient) {
    return std::ranges::none_of(
        extents, [&](const Dim& extent) { return (quotient + 1 - extent).range().min >= 0; });
  };
  if (std::erase_if(quotients, may_be_negative) == 0) return {};
  return FlooredQuotients{is_first ? quotients : Dims()};
}

}  // namespace octavo
