#include "graph/ir/summary.h"

#include <set>

#include "runtime/ops/all.h"

namespace octavo {

DataType ComputeType(const NodeView& node) {
  const Operator& op = node.op();
  if (&op == &ops::kJoinRanges || &op == &ops::kRescale) return DataType::kInt8;
  if (&op == &ops::kAttention && node.get(ops::kInIntegers)) return DataType::kInt16;
  if (&op == &ops::kCachedAttention) return node.input(ops::kKeyCache).type;
  if (&op == &ops::kQuantize || &op == &ops::kRequantize || op.family == &ops::kSelectFamily) {
    return node.output(0).type;
  }
  return node.input(0).type;
}

int64_t Macs(const Graph& graph) {
  int64_t total = 0;
  for (const Node& node : graph.nodes) total += Macs(GraphNode(graph, node));
  return total;
}

double IntegerShare(const Model& model) {
  int64_t in_float = 0;
  for (int i = 0; i < model.node_count(); ++i)
    in_float += ComputeType(model.node(i)) == DataType::kFloat32 ? Macs(model.node(i)) : 0;
  return in_float == 0 ? 1 : 1 - static_cast<double>(in_float) / static_cast<double>(Macs(model));
}

int64_t WeightBytes(const Model& model) {
  int64_t total = 0;
  std::set<const std::byte*> seen;
  for (int i = model.arena_tensor_count(); i < model.tensor_count(); ++i) {
    const auto data = model.tensor(TensorId{i}).data;
    if (seen.insert(data.data()).second) total += std::ssize(data);
  }
  return total;
}

}  // namespace octavo
