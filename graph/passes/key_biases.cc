// A bias of attention's keys adds the same to all scores of a query, so the softmax ignores it.
// Training then does nothing to keep it small, and float32 rounds the scores at the bias's size.

#include <numeric>

#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "graph/passes/passes.h"
#include "runtime/ops/all.h"

namespace octavo::passes {
namespace {

// Whether the bias is over half of the power of the layer's result, for inputs of unit variance. A
// smaller one does no harm, and stays so that `verify` can compare the keys with a quantized
// model's.
bool HasLargeBias(const Graph& graph, const Node& layer) {
  const auto power = [&](int input) {
    const TensorView tensor = graph.View(layer.inputs[input]);
    const auto* values = tensor.values<float>();
    return std::inner_product(values, values + tensor.elements(), values, 0.0);
  };
  return HasFloatWeights(graph, layer) && InputOf(layer, ops::kBias) != kNoTensor &&
         power(ops::kBias) > power(ops::kFilter);
}

// The nodes back to the layer that gives the keys, if nothing else sees their results.
std::vector<Node*> TraceKeys(const Editor& editor, TensorId keys) {
  std::vector<Node*> path;
  for (TensorId id = keys;; id = path.back()->inputs[0]) {
    Node* node = editor.ExclusiveProducer(id);
    if (node == nullptr || node != UnalteredProducer(editor, id)) return {};
    path.push_back(node);
    if (node->op == &ops::kReshape) continue;
    const bool gives_rows =
        node->op == &ops::kFullyConnected && editor[id].dims().back() == editor[keys].dims().back();
    return gives_rows ? path : std::vector<Node*>{};
  }
}

}  // namespace

void DropLargeKeyBiases(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](const Node& node) {
    if (node.op != &ops::kAttention || InputOf(node, ops::kKey) == kNoTensor) return;
    const std::vector<Node*> path = TraceKeys(editor, node.inputs[ops::kKey]);
    if (path.empty() || !HasLargeBias(graph, *path.back())) return;
    editor.SetInput(*path.back(), ops::kBias, kNoTensor);
    for (const Node* changed : path) {  // They no longer hold the source's values.
      Tensor& result = editor[changed->outputs[0]];
      result.name += kUnbiasedSuffix;
      result.source.clear();
    }
  });
}

}  // namespace octavo::passes
