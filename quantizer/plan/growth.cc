#include "quantizer/plan/growth.h"

#include <algorithm>
#include <cmath>

#include "graph/edit/layer.h"
#include "runtime/ops/all.h"

namespace octavo {
namespace {

// For each tensor, the power of the open extents that its values grow with. Tracking that lets a
// sum that is divided by its count be bounded again.
class Growth {
 public:
  explicit Growth(const Graph& graph) : graph_(graph), powers_(graph.tensors.size()) {}

  float Of(TensorId id) const { return id == kNoTensor ? 0 : powers_[Index(id)]; }

  void Follow(const Node& node) {
    for (const TensorId id : node.outputs)
      powers_[Index(id)] = graph_[id].type == DataType::kBool ? 0 : OfResult(node);
  }

 private:
  bool FoldsOpenAxis(const Node& node) const {
    const Dims dims = graph_[node.inputs[0]].dims();
    return std::ranges::any_of(GraphNode(graph_, node).get(ops::kAxes),
                               [&](int32_t axis) { return dims[axis].is_open(); });
  }

  float OfResult(const Node& node) const {
    const Operator* op = node.op;
    const float first = Of(node.inputs[0]);
    const float second = node.inputs.size() > 1 ? Of(node.inputs[1]) : 0;
    if (op == &ops::kExtents || op == &ops::kArange) return node.attributes.is_open() ? 1 : 0;
    if (op == &ops::kSum || op == &ops::kProduct) return first + (FoldsOpenAxis(node) ? 1.0F : 0);
    if (op == &ops::kMul) return first + second;
    const Dims dims = graph_[node.inputs[0]].dims();
    if (op == &ops::kCumulativeSum)
      return first + (dims[GraphNode(graph_, node).get(ops::kAxis)].is_open() ? 1.0F : 0);
    if (op == &ops::kMatMul) {
      const Dim& depth = dims.end()[IsTransposed(GraphNode(graph_, node), 0) ? -2 : -1];
      return first + second + (depth.is_open() ? 1.0F : 0);
    }
    // Shares of a whole shrink as they become more, until they are below any fixed step.
    if (op->traits.normalizes_rows && dims.last().is_open())
      return op == &ops::kL2Normalize ? -0.5F : -1;
    if (op == &ops::kDiv) return first - second;
    if (op == &ops::kReciprocal) return -first;
    if (op == &ops::kSqrt || op == &ops::kRsqrt) return first * (op == &ops::kSqrt ? 0.5F : -0.5F);
    if (op == &ops::kSquare) return 2 * first;
    const auto clamp = GraphNode(graph_, node).get(ops::kClamp);
    const bool bounded = op->traits.normalizes_rows || op == &ops::kAttention || op == &ops::kSin ||
                         op == &ops::kCos || op->rule.output > OutputRange::kSameAsInputs ||
                         op->family == &ops::kRecurrentFamily ||
                         (!clamp.empty() && std::isfinite(clamp[1] - clamp[0]));
    if (bounded) return 0;
    // Indices and counts do not pass on their size.
    float widest = 0;
    for (const TensorId id : node.inputs) {
      const bool data = id == node.inputs[0] || (id != kNoTensor && op->traits.elementwise) ||
                        (id != kNoTensor && graph_[id].type == DataType::kFloat32);
      if (data && std::abs(Of(id)) > std::abs(widest)) widest = Of(id);
    }
    return widest;
  }

  const Graph& graph_;
  Floats powers_;
};

}  // namespace

std::set<const Node*> FindUnboundedNodes(const Graph& graph) {
  std::set<const Node*> nodes;
  if (graph.axes.empty()) return nodes;
  Growth growth(graph);
  const auto grows = [&](TensorId id) {
    return growth.Of(id) != 0 && graph[id].type == DataType::kFloat32;
  };
  for (const Node& node : graph.nodes) {
    growth.Follow(node);
    if (std::ranges::any_of(node.inputs, grows) || std::ranges::any_of(node.outputs, grows))
      nodes.insert(&node);
  }
  return nodes;
}

}  // namespace octavo
