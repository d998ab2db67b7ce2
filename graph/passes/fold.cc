#include <algorithm>
#include <cmath>
#include <optional>

#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "graph/passes/passes.h"
#include "runtime/ops/all.h"

namespace octavo::passes {
namespace {

// One value for each index of the last axis of `like`, if that is all that the constant varies by.
std::optional<Floats> PerChannel(const Graph& graph, TensorId constant, TensorId like) {
  if (!IsFloatConstant(graph, constant) || graph[like].dims().last().is_open()) return {};
  const auto values = graph[constant].values<float>();
  const int32_t channels = graph[like].shape.last();
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return {};
  if (values.size() == 1) return Floats(channels, values[0]);
  if (std::ssize(values) != channels || graph[constant].shape.last() != channels) return {};
  return Floats(values.begin(), values.end());
}

// Makes `producer` write what `node` did.
void Absorb(Editor& editor, Node& producer, Node& node) {
  AddClamp(editor.graph(), producer, ClampOf(editor.graph(), node));
  std::optional<Range>& range = editor[node.outputs[0]].trained_range;
  if (!range && node.op == &ops::kClip) range = editor[producer.outputs[0]].trained_range;
  editor.Remove(node);
  editor.SetOutput(producer, 0, node.outputs[0]);
}

// `side` is the operand of `node` that a layer may have produced.
bool FoldIntoLayer(Editor& editor, Node& node, int side) {
  Graph& graph = editor.graph();
  const TensorId result = node.inputs[side];
  Node* layer = editor.ExclusiveProducer(result);
  if (layer == nullptr || !IsLayer(*layer) || editor.View(*layer).has(ops::kClamp) ||
      graph[result].dims() != graph[node.outputs[0]].dims() || graph[result].trained_range) {
    return false;
  }
  // With computed weights, nothing in the file bounds the length of a bias.
  if (!graph[layer->inputs[ops::kFilter]].is_constant() && graph[result].shape.last() > 1 << 16)
    return false;
  const std::optional<Floats> values = PerChannel(graph, node.inputs[1 - side], result);
  if (!values) return false;
  const bool only_shifts = node.op == &ops::kAdd || (node.op == &ops::kSub && side == 0);
  const TensorId old_bias = InputOf(*layer, ops::kBias);
  if (old_bias != kNoTensor && !IsFloatConstant(graph, old_bias)) return false;
  if (only_shifts) {
    Floats bias = *values;
    for (size_t c = 0; c < bias.size(); ++c) {
      if (node.op == &ops::kSub) bias[c] = -bias[c];
      if (old_bias != kNoTensor) bias[c] += graph[old_bias].values<float>()[c];
    }
    editor.SetInput(*layer, ops::kBias,
                    Builder(graph, layer->name).Constant({graph[result].shape.last()}, bias));
  } else {
    if (!HasFloatWeights(graph, *layer)) return false;
    if (node.op == &ops::kDiv && (side == 1 || std::ranges::count(*values, 0.0F) > 0)) return false;
    LayerWeights weights(graph, *layer);
    for (int32_t c = 0; c < weights.outputs(); ++c) {
      const float value = (*values)[c];
      weights.ScaleOutput(c,
                          node.op == &ops::kSub ? -1 : (node.op == &ops::kDiv ? 1 / value : value));
      if (node.op == &ops::kSub) weights.bias[c] += value;
    }
    SetWeights(editor, *layer, weights);
  }
  Absorb(editor, *layer, node);
  return true;
}

}  // namespace

void UseQuantizedWeights(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (!IsLayer(node)) return;
    const Node* source = editor.Producer(node.inputs[ops::kFilter]);
    if (source == nullptr || source->op != &ops::kDequantize ||
        !graph[source->inputs[0]].is_constant())
      return;
    Node direct = node;
    direct.inputs[ops::kFilter] = source->inputs[0];
    if (CheckNode(editor.View(direct)).ok())
      editor.SetInput(node, ops::kFilter, direct.inputs[ops::kFilter]);
  });
}

void MatMulToFullyConnected(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (node.op != &ops::kMatMul || !IsFloatConstant(graph, node.inputs[ops::kFilter]) ||
        graph[node.inputs[ops::kFilter]].shape.rank() != 2) {
      return;
    }
    if (IsTransposed(editor.View(node), ops::kLeft)) return;
    editor.Replace(node, [&](Builder& builder) {
      TensorId filter = node.inputs[ops::kFilter];
      if (!IsTransposed(editor.View(node), ops::kRight)) filter = builder.Transpose(filter, {1, 0});
      builder.Add(ops::kFullyConnected, {node.inputs[0], filter}, {{ops::kKeepDims, true}},
                  node.outputs[0]);
      AddClamp(graph, graph.nodes.back(), ClampOf(graph, node));
    });
    if (editor.IsUnused(node.inputs[ops::kFilter])) graph[node.inputs[ops::kFilter]].data = nullptr;
  });
}

void FoldScalesAndShifts(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (node.op == &ops::kAdd || node.op == &ops::kSub || node.op == &ops::kMul ||
        node.op == &ops::kDiv) {
      if (!FoldIntoLayer(editor, node, 0)) FoldIntoLayer(editor, node, 1);
    }
  });
}

void FoldActivations(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (node.op != &ops::kClip || graph[node.inputs[0]].type != DataType::kFloat32) return;
    Node* producer = editor.ExclusiveProducer(node.inputs[0]);
    if (producer != nullptr && producer->op->traits.fuses_activation)
      Absorb(editor, *producer, node);
  });
}

// Real zero adds nothing to a sum, so this holds for integers too.
void FoldPads(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (!node.op->traits.convolves) return;
    const Node* pad = editor.Producer(node.inputs[0], ops::kPad);
    if (pad == nullptr || InputOf(*pad, ops::kPadValue) != kNoTensor ||
        graph[pad->inputs[0]].kind == TensorKind::kState ||
        editor.View(*pad).get(ops::kPadMode) != ops::PadMode::kConstant ||
        editor.View(node).get(ops::kSamePadding)) {
      return;
    }
    const Dims amounts = pad->attributes.dims(ops::kAmounts);
    if (amounts[0] != 0 || amounts[1] != 0 || amounts[6] != 0 || amounts[7] != 0) return;
    Dims padding(amounts.begin() + 2, amounts.begin() + 6);
    const Dims own = node.attributes.dims(ops::kPadding);
    for (size_t i = 0; i < own.size(); ++i) padding[i] = padding[i] + own[i];
    node.attributes.Set(ops::kPadding, padding);
    editor.SetInput(node, 0, pad->inputs[0]);
  });
}

}  // namespace octavo::passes
