// Makes one layer of the three that give an attention node its queries, keys and values.

#include <algorithm>

#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "graph/passes/passes.h"
#include "runtime/ops/all.h"

namespace octavo::passes {
namespace {

// Their results are float, so they need not share a scale, and joining them changes no bit.
bool CanJoin(const Editor& editor, const Node& first, const Node* other) {
  if (other == nullptr || other->op != &ops::kFullyConnected ||
      other->inputs[0] != first.inputs[0] || other->attributes != first.attributes ||
      !editor.graph().View(other->inputs[0]).quantization.per_row())
    return false;
  const Tensor& filter = editor[other->inputs[ops::kFilter]];
  const Tensor& model = editor[first.inputs[ops::kFilter]];
  return HasConstantWeights(editor.graph(), *other) && filter.type == model.type &&
         filter.shape[1] == model.shape[1] &&
         filter.quantization.block == model.quantization.block &&
         filter.shape.elements() % 2 == 0 && filter.quantization.zero_points == Ints{0};
}

void Join(Builder& builder, std::span<Node* const> layers, TensorId into) {
  Graph& graph = builder.graph();
  Tensor filter = graph[layers[0]->inputs[ops::kFilter]];
  Bytes codes;
  Floats biases;
  filter.quantization = {{}, {0}, 0, filter.quantization.granularity, filter.quantization.block};
  for (const Node* layer : layers) {
    const TensorView own = graph.View(layer->inputs[ops::kFilter]);
    const TensorView bias = graph.View(InputOf(*layer, ops::kBias));
    codes.insert(codes.end(), own.data.begin(), own.data.end());
    std::ranges::copy(own.quantization.factors, std::back_inserter(filter.quantization.factors));
    for (int32_t c = 0; c < own.shape[0]; ++c) {
      filter.quantization.scales.push_back(own.quantization.scale(c));
      biases.push_back(bias.present() ? bias.values<float>()[c] : 0);
    }
  }
  filter.shape[0] = static_cast<int32_t>(biases.size());
  filter.data = MakeData(std::move(codes));
  const TensorId bias = builder.Constant({filter.shape[0]}, biases);
  builder.Append({layers[0]->name,
                  &ops::kFullyConnected,
                  {layers[0]->inputs[0], graph.AddTensor(std::move(filter)), bias},
                  {into},
                  layers[0]->attributes});
}

}  // namespace

void JoinProjections(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    const bool cached = node.op == &ops::kCachedAttention;
    const auto roles = cached ? std::array<int, 3>{ops::kNewQueries, ops::kNewKeys, ops::kNewValues}
                              : std::array<int, 3>{ops::kQuery, ops::kKey, ops::kValue};
    if ((!cached && node.op != &ops::kAttention) || InputOf(node, roles[1]) == kNoTensor) return;
    std::array<Node*, 3> layers = {};
    for (size_t i = 0; i < layers.size(); ++i)
      layers[i] = editor.ExclusiveProducer(node.inputs[roles[i]]);
    if (!std::ranges::all_of(layers, [&](const Node* own) {
          return layers[0] != nullptr && CanJoin(editor, *layers[0], own) &&
                 (cached ||
                  editor[own->outputs[0]].shape.last() == editor[node.inputs[0]].shape.last());
        }))
      return;
    const TensorId joined = graph.AddTensor({.name = node.name + "/projections"});
    editor.Insert(node, [&](Builder& builder) { Join(builder, layers, joined); });
    editor.SetInput(node, roles[0], joined);
    editor.SetInput(node, roles[1], kNoTensor);
    editor.SetInput(node, roles[2], kNoTensor);
    for (Node* layer : layers) editor.Remove(*layer);
  });
}

}  // namespace octavo::passes
