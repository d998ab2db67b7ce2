#include "quantizer/prepare/float_ends.h"

#include <algorithm>
#include <ranges>

#include "graph/ir/summary.h"
#include "runtime/ops/all.h"

namespace octavo {
namespace {

// An end is cheap if it has few elements: in all, or beside those of the whole model, or beside its
// multiply-accumulates. It then costs microseconds, or a few percent of the time.
constexpr int64_t kAlwaysCheap = 4096;
constexpr int64_t kElementsPerElement = 10;
constexpr int64_t kMacsPerElement = 4000;

// Whether the node must stay as the recipe has it, and so lies in the body of the model.
bool IsBody(const Graph& graph, const Node& node, const ResolvedRecipe& recipe) {
  const auto is_stored = [&](TensorId id) {
    return id != kNoTensor &&
           (graph[id].kind == TensorKind::kState ||
            (graph[id].is_constant() && graph[id].shape.elements() > kAlwaysCheap));
  };
  const auto is_trained = [&](TensorId id) { return graph[id].trained_range.has_value(); };
  const bool looks_up =
      node.op->family == &ops::kGatherFamily && graph[node.inputs[0]].is_constant();
  return node.op->family->macs != nullptr || looks_up || recipe[node].typed_by_rule ||
         std::ranges::any_of(node.inputs, is_stored) ||
         std::ranges::any_of(node.outputs, is_trained);
}

int64_t CountElements(const Graph& graph, const std::vector<const Node*>& nodes) {
  int64_t elements = 0;
  for (const Node* node : nodes) {
    if (node->op->family->aliasing != Aliasing::kView)
      elements +=
          graph[node->op->traits.reduces ? node->inputs[0] : node->outputs[0]].shape.elements();
  }
  return elements;
}

}  // namespace

void ChooseFloatEnds(const Graph& graph, ResolvedRecipe& recipe) {
  const int64_t macs = Macs(graph);
  std::vector<const Node*> all;
  for (const Node& node : graph.nodes) {
    if (!node.outputs.empty()) all.push_back(&node);
  }
  if (!recipe.float_ends || recipe.io != IoType::kFloat || macs == 0) return;

  using Marks = std::vector<bool>;  // By tensor.
  const auto any = [](const std::vector<TensorId>& ids, const Marks& marks) {
    return std::ranges::any_of(ids,
                               [&](TensorId id) { return id != kNoTensor && marks[Index(id)]; });
  };
  const auto mark = [](const std::vector<TensorId>& ids, Marks& marks) {
    for (const TensorId id : ids) {
      if (id != kNoTensor) marks[Index(id)] = true;
    }
  };
  Marks after_body(graph.tensors.size());
  for (const TensorId id : graph.inputs) {
    after_body[Index(id)] = graph[id].type == DataType::kFloat32 &&
                            (graph[id].trained_range || recipe.GivesInputRange(graph[id].name));
  }
  for (const Node& node : graph.nodes) {
    if (IsBody(graph, node, recipe) || any(node.inputs, after_body)) mark(node.outputs, after_body);
  }

  Marks before_body(graph.tensors.size());
  Marks read_in_head(graph.tensors.size());
  std::vector<const Node*> head;
  std::vector<const Node*> tail;
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const bool body = IsBody(graph, node, recipe);
    if (!body && !any(node.outputs, before_body)) {
      tail.push_back(&node);
      continue;
    }
    mark(node.inputs, before_body);
    // A node that only rearranges an input can as well do so on the codes.
    if (body || any(node.inputs, after_body) ||
        (node.op->traits.rearranges && !any(node.outputs, read_in_head)))
      continue;
    head.push_back(&node);
    mark(node.inputs, read_in_head);
  }
  const int64_t cheap = std::max(
      {kAlwaysCheap, CountElements(graph, all) / kElementsPerElement, macs / kMacsPerElement});
  for (const std::vector<const Node*>& end : {head, tail}) {
    if (CountElements(graph, end) > cheap) continue;
    for (const Node* node : end) recipe.SetFloatEnd(*node);
  }
}

}  // namespace octavo
