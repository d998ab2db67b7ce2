// Makes one layer of the three that give an attention node its queries, keys and values.

#include <algorithm>
#include <map>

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

struct Weights {
  TensorId filter;
  TensorId bias;
};

Weights Join(Builder& builder, std::span<Node* const> layers) {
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
  return {graph.AddTensor(std::move(filter)), bias};
}

std::vector<TensorId> WeightsOf(std::span<Node* const> layers) {
  std::vector<TensorId> ids;
  for (const Node* layer : layers)
    ids.insert(ids.end(), {layer->inputs[ops::kFilter], InputOf(*layer, ops::kBias)});
  return ids;
}

}  // namespace

std::optional<std::array<int, 3>> ProjectionInputs(const Operator& op) {
  if (&op == &ops::kAttention) return {{ops::kQuery, ops::kKey, ops::kValue}};
  if (&op == &ops::kCachedAttention) return {{ops::kNewQueries, ops::kNewKeys, ops::kNewValues}};
  return {};
}

void JoinProjections(Graph& graph) {
  Editor editor(graph);
  std::map<std::vector<TensorId>, Weights> made;  // So that shared weights stay shared.
  editor.ForEach([&](Node& node) {
    const auto inputs = ProjectionInputs(*node.op);
    if (!inputs || InputOf(node, (*inputs)[1]) == kNoTensor) return;
    const std::array<int, 3>& roles = *inputs;
    const bool cached = node.op == &ops::kCachedAttention;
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
    editor.Insert(node, [&](Builder& builder) {
      const auto [entry, is_new] = made.try_emplace(WeightsOf(layers));
      if (is_new) entry->second = Join(builder, layers);
      builder.Append({layers[0]->name,
                      &ops::kFullyConnected,
                      {layers[0]->inputs[0], entry->second.filter, entry->second.bias},
                      {joined},
                      layers[0]->attributes});
    });
    editor.SetInput(node, roles[0], joined);
    editor.SetInput(node, roles[1], kNoTensor);
    editor.SetInput(node, roles[2], kNoTensor);
    for (Node* layer : layers) editor.Remove(*layer);
  });
}

}  // namespace octavo::passes
