#include "quantizer/plan/underflow.h"

#include <algorithm>

#include "runtime/ops/all.h"

namespace octavo {
namespace {

// Squares of normally distributed values lose about a sixth at 8 bits, and a sixtieth at 16.
double MostLost(Precision precision) { return precision == Precision::kInt8 ? 0.5 : 0.25; }

// Nodes that are joined by the squares that pass between them.
struct Chain {
  std::vector<const Node*> nodes;
  bool underflows = false;
  bool computed_on = false;  // As plain outputs, small squares are no worse than other values.
};

}  // namespace

std::set<const Node*> FindUnderflowingSquares(const Graph& graph, const ResolvedRecipe& recipe,
                                              TensorRanges& ranges) {
  std::vector<Chain> chains;
  std::map<TensorId, size_t> squares;  // With the chain that each is in.
  // Moves the shorter chain into the longer, and gives that one.
  const auto join = [&](size_t from, size_t into) {
    if (from == into) return into;
    if (chains[from].nodes.size() > chains[into].nodes.size()) std::swap(from, into);
    const Chain old = std::exchange(chains[from], {});
    for (const Node* node : old.nodes) {
      chains[into].nodes.push_back(node);
      if (squares.contains(node->outputs[0])) squares[node->outputs[0]] = into;
    }
    chains[into].underflows |= old.underflows;
    chains[into].computed_on |= old.computed_on;
    return into;
  };
  for (const Node& node : graph.nodes) {
    if (graph[node.inputs[0]].type != DataType::kFloat32) continue;
    std::vector<TensorId> read;
    bool reads_others = false;
    for (const TensorId id : node.inputs) {
      if (squares.contains(id)) read.push_back(id);
      reads_others |= id != kNoTensor && !squares.contains(id) && !graph[id].is_constant();
    }
    const bool starts = node.op == &ops::kSquare ||
                        (node.op == &ops::kMul && node.inputs[0] == node.inputs[ops::kRight]);
    const Traits traits = node.op->traits;
    const bool passes_on = !read.empty() && !reads_others &&
                           (traits.sums || (traits.moves_data && node.inputs.size() == 1));
    const bool ends = !read.empty() &&
                      (node.op == &ops::kSqrt || node.op == &ops::kRsqrt || node.op == &ops::kLog);
    for (const TensorId id : read) chains[squares[id]].computed_on |= !passes_on;
    if (!starts && !passes_on && !ends) continue;
    size_t own = chains.size();
    chains.push_back({{&node}});
    for (const TensorId id : read) own = join(squares[id], own);
    if (ends) continue;
    squares[node.outputs[0]] = own;
    const NodeSettings& settings = recipe[node];
    chains[own].underflows |=
        settings.activations != Precision::kFloat &&
        ranges.UnderflowShare(node.outputs[0], settings) > MostLost(settings.activations);
  }
  std::set<const Node*> underflowing;
  for (const Chain& chain : chains) {
    for (const Node* node : chain.nodes) {
      if (chain.underflows && chain.computed_on && !recipe[*node].typed_by_rule)
        underflowing.insert(node);
    }
  }
  return underflowing;
}

}  // namespace octavo
