#include "quantizer/calibration/masks.h"

#include <algorithm>

#include "graph/edit/layer.h"
#include "runtime/ops/all.h"

namespace octavo {
namespace {

// The mildest mask in common use, BERT's.
constexpr float kMaskLevel = -10000;

bool PassesMaskOn(const Node& node) {
  return node.op == &ops::kMul || node.op == &ops::kAdd ||
         node.op->rule.output == OutputRange::kSameAsInputs;
}

}  // namespace

Masks::Masks(const Graph& graph) {
  std::map<TensorId, const Node*> producers;
  std::set<TensorId> huge;
  const auto is_huge = [&](TensorId id) {
    return huge.contains(id) || (IsFloatConstant(graph, id) &&
                                 std::ranges::min(graph[id].values<float>()) <= kMaskLevel);
  };
  for (const Node& node : graph.nodes) {
    if (node.outputs.empty()) continue;
    if (PassesMaskOn(node) || node.op == &ops::kSub) producers[node.outputs[0]] = &node;
    if (PassesMaskOn(node) && std::ranges::any_of(node.inputs, is_huge))
      huge.insert(node.outputs[0]);
    if (node.op != &ops::kSoftmax || !huge.contains(node.inputs[0])) continue;
    const Node& masking = *producers[node.inputs[0]];
    if (masking.op != &ops::kAdd && masking.op != &ops::kSelect) continue;
    const bool adds = masking.op == &ops::kAdd;
    TensorId mask = masking.inputs[adds ? ops::kRight : ops::kIfFalse];
    TensorId scores = masking.inputs[adds ? ops::kLeft : ops::kIfTrue];
    if (is_huge(scores)) std::swap(mask, scores);
    if (is_huge(scores)) continue;
    scores_within[node.inputs[0]] = scores;
    unbounded.insert(node.inputs[0]);
    added_to[mask].push_back(scores);
    // The smallest error in its flags would be multiplied into a mask of its own.
    for (std::vector<TensorId> left = {mask}; !left.empty();) {
      const TensorId id = left.back();
      left.pop_back();
      if (!producers.contains(id) || !parts.insert(id).second) continue;
      if (huge.contains(id)) unbounded.insert(id);
      left.insert(left.end(), producers[id]->inputs.begin(), producers[id]->inputs.end());
    }
  }
}

}  // namespace octavo
