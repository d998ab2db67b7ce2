#include "quantizer/training/simulation.h"

#include <algorithm>
#include <utility>

#include "graph/edit/builder.h"
#include "graph/edit/layer.h"
#include "graph/ir/format.h"
#include "graph/ir/values.h"
#include "graph/lowering/lower.h"
#include "graph/recurrent/expand.h"
#include "runtime/ops/all.h"

namespace octavo::training {
namespace {

// Whether each of its results is one of the codes that it read.
bool OnlyPicks(const Graph& graph, const Node& node) {
  return node.op->rule.output == OutputRange::kSameAsInputs && !node.op->traits.sums &&
         !GraphNode(graph, node).has(ops::kClamp);
}

void MakeReal(const Graph& integer, TensorId id, Tensor& tensor) {
  if (tensor.quantization.empty() || (tensor.is_constant() && !tensor.data)) return;
  if (tensor.data) tensor.data = MakeData(ToReal(integer.View(id), *tensor.data));
  tensor.type = DataType::kFloat32;
  tensor.quantization = {};
}

// Unrolls the fused nodes by their decomposition. Of their inner tensors only the hidden value that
// comes round again is rounded here: the others have 16 bits.
void Unroll(const Graph& integer, Graph& graph) {
  std::map<TensorId, Format> hidden_formats;  // By recurrent weights.
  for (const Node& node : integer.nodes) {
    if (!IsRecurrent(node) || integer[node.outputs[0]].quantization.empty()) continue;
    for (int gate = 0; gate < ops::kGateCount; ++gate) {
      hidden_formats[InputOf(node, ops::kRecurrentWeights + gate)] = {
          integer[node.outputs[0]].type, integer[node.outputs[0]].quantization};
    }
  }
  ExpandRecurrent(graph);
  std::map<TensorId, TensorId> rounded;
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.op == &ops::kFullyConnected && hidden_formats.contains(node.inputs[ops::kFilter])) {
      const Format& format = hidden_formats[node.inputs[ops::kFilter]];
      const auto [entry, added] = rounded.try_emplace(node.inputs[0]);
      if (added) {
        entry->second = Builder(graph, node.name)
                            .Add(ops::kFakeQuant, {node.inputs[0]},
                                 {{ops::kBits, ElementBits(format.type)},
                                  {ops::kRange, Floats{format.range().min, format.range().max}}});
      }
      node.inputs[0] = entry->second;
    }
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace

Simulation::Simulation(const Graph& integer) : graph(integer) {
  graph.nodes.clear();
  for (size_t i = 0; i < graph.tensors.size(); ++i)
    MakeReal(integer, TensorId(i), graph.tensors[i]);
  const auto unrounded = [&](TensorId id) {
    return graph.AddTensor({.name = graph[id].name + "/unrounded", .shape = graph[id].shape});
  };
  const auto round = [&](TensorId from, TensorId id) {
    const Range range = Format{integer[id].type, integer[id].quantization}.range();
    const auto bound = [&](float value) {
      return graph.AddTensor(
          {.name = "bound", .kind = TensorKind::kConstant, .data = MakeData(Floats{value})});
    };
    const Bounds& own = bounds[id] = {bound(range.min), bound(range.max)};
    graph.nodes.push_back({graph[id].name,
                           &ops::kFakeQuant,
                           {from, own.low, own.high},
                           {id},
                           {{ops::kBits, ElementBits(integer[id].type)}}});
  };
  for (TensorId& id : graph.inputs) {
    if (integer[id].quantization.empty()) continue;
    const TensorId codes = std::exchange(id, unrounded(id));
    round(id, codes);
  }
  for (Node node : integer.nodes) {
    const TensorId output = node.outputs.empty() ? kNoTensor : node.outputs[0];
    const bool rounds =
        output != kNoTensor && !integer[output].quantization.empty() && !OnlyPicks(integer, node);
    const bool converts = node.op->traits.converts;
    if (converts && rounds && !GraphNode(integer, node).has(ops::kClamp)) {
      round(node.inputs[0], output);
      continue;
    }
    if (converts) {
      Lower(graph, node);
      node.op = &ops::kClip;
    }
    if (rounds) node.outputs[0] = unrounded(output);
    Lower(graph, node);
    graph.nodes.push_back(std::move(node));
    if (rounds) round(graph.nodes.back().outputs[0], output);
  }
  if (std::ranges::any_of(integer.nodes, IsRecurrent)) Unroll(integer, graph);
}

}  // namespace octavo::training
