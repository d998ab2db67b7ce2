// The rewriting. Each node reads the original graph, and gets new constants in a copy of it.

#include "graph/passes/dead_channels.h"

#include <algorithm>

#include "graph/edit/layer.h"
#include "graph/ir/values.h"
#include "graph/passes/integer_layer.h"
#include "graph/passes/live_channels.h"
#include "runtime/ops/reshape.h"
#include "support/error.h"

namespace octavo {
namespace {

using passes::Channels;
using passes::IntegerLayer;

// What is left of an extent that is a multiple of the count of channels.
int32_t KeptExtent(int32_t extent, const Channels& channels) {
  return static_cast<int32_t>(extent / std::ssize(channels.kept) *
                              std::ranges::count(channels.kept, true));
}

template <typename T>
std::vector<T> KeptValues(std::span<const T> values, const Channels& channels) {
  std::vector<T> kept;
  for (size_t i = 0; i < values.size(); ++i) {
    if (channels.is_kept(i)) kept.push_back(values[i]);
  }
  return kept;
}

// Narrows the last axis of an activation or of a constant's codes.
Tensor Narrowed(Tensor tensor, const Channels& channels) {
  Dims dims = tensor.dims();
  dims.back() = KeptExtent(tensor.shape.last(), channels);
  tensor.SetDims(dims);
  if (tensor.source_gains.size() > 1)
    tensor.source_gains = KeptValues<float>(tensor.source_gains, channels);
  if (!tensor.is_constant()) return tensor;
  tensor.data = VisitCodeType(tensor.type, [&]<typename Code>(Code) {
    return MakeData(KeptValues(tensor.values<Code>(), channels));
  });
  return tensor;
}

void NarrowChannelwise(Graph& graph, Node& node, const Channels& channels) {
  for (TensorId& id : node.inputs) {
    if (id != kNoTensor && graph[id].is_constant() && graph[id].shape.last() > 1)
      id = graph.AddTensor(Narrowed(graph[id], channels));
  }
  if (node.op != &ops::kReshape) return;
  Dims shape = node.attributes.dims(ops::kShape);
  if (shape.back() != -1) shape.back() = graph[node.outputs[0]].shape.last();
  node.attributes.Set(ops::kShape, shape);
}

template <typename Value>
ConstantData StoreIntegers(DataType type, const std::vector<Value>& values) {
  if (type == DataType::kInt4) return PackInt4(values);
  return VisitType(type, [&]<typename Stored>(Stored) {
    return MakeData(std::vector<Stored>(values.begin(), values.end()));
  });
}

// The output channels that a layer keeps.
struct KeptOutputs {
  Ints codes;  // The weights of each in turn.
  std::vector<IntegerLayer::Epilogue> epilogues;
};

KeptOutputs KeepOutputs(const IntegerLayer& layer, const QuantizationView& weights,
                        const Channels& inputs, const Channels& outputs) {
  KeptOutputs kept;
  for (int32_t output = 0; output < layer.shape().output_channels; ++output) {
    if (!outputs.is_kept(output)) continue;
    // Any code will do for a channel that is kept but not needed.
    const CodeRange range = passes::RangeAt(outputs.ranges, output);
    const bool needed = outputs.is_needed(output);
    const auto constant =
        !needed || passes::IsConstant(range) ? layer.EpilogueFor(output, range.min) : std::nullopt;
    const bool computes = needed && !constant;
    IntegerLayer::Epilogue epilogue = constant.value_or(layer.EpilogueOf(output));
    layer.ForEachWeight(output, [&](int32_t input, int32_t weight) {
      const bool reads = computes && inputs.is_needed(input);
      if (computes && !reads) epilogue.bias += int64_t{weight} * layer.factors(input).min;
      if (inputs.is_kept(input))
        kept.codes.push_back((reads ? weight : 0) + weights.zero_point(output));
    });
    kept.epilogues.push_back(epilogue);
  }
  return kept;
}

Tensor NewFilter(Tensor filter, int output_axis, const KeptOutputs& kept, const Channels& outputs) {
  const size_t count = kept.epilogues.size();
  filter.shape[output_axis] = static_cast<int32_t>(count);
  if (output_axis == 0) {
    const int last = filter.shape.rank() - 1;
    filter.shape[last] = static_cast<int32_t>(kept.codes.size() / filter.shape.elements(0, last));
  }
  filter.data = StoreIntegers(filter.type,
                              output_axis == 0 ? kept.codes : TransposeMatrix(kept.codes, count));
  Quantization& quantization = filter.quantization;
  if (quantization.zero_points.size() > 1)
    quantization.zero_points = KeptValues<int32_t>(quantization.zero_points, outputs);
  if (quantization.scales.size() > 1) {
    quantization.scales.clear();
    for (const auto& epilogue : kept.epilogues)
      quantization.scales.push_back(epilogue.weight_scale);
  }
  return filter;
}

void SetBias(Graph& graph, Node& node, DataType type, const KeptOutputs& kept) {
  std::vector<int64_t> values;
  for (const auto& epilogue : kept.epilogues) values.push_back(epilogue.bias);
  const TensorId old = InputOf(node, ops::kBias);
  if (old == kNoTensor && std::ranges::count(values, 0) == std::ssize(values)) return;
  Tensor bias{.name = old == kNoTensor ? node.name + "/bias" : graph[old].name,
              .type = type,
              .shape = {static_cast<int32_t>(values.size())},
              .kind = TensorKind::kConstant,
              .data = StoreIntegers(type, values)};
  if (old != kNoTensor && !graph[old].quantization.empty()) {
    bias.quantization = QuantizationOfSums(graph[node.inputs[ops::kFilter]].quantization.scales,
                                           graph[node.inputs[ops::kData]].quantization.scales[0]);
  }
  node.inputs.resize(std::max<size_t>(node.inputs.size(), ops::kBias + 1), kNoTensor);
  node.inputs[ops::kBias] = graph.AddTensor(std::move(bias));
}

// `node` is the copy of `original` in `graph`. The stored multipliers move with their channels.
void RewriteLayer(const Graph& source, const Node& original, const passes::LiveChannels& live,
                  Graph& graph, Node& node) {
  const Channels& inputs = live[original.inputs[ops::kData]];
  const Channels& outputs = live[original.outputs[0]];
  if (!inputs.shrinks && !outputs.shrinks &&
      std::ranges::none_of(outputs.ranges, passes::IsConstant))
    return;
  const IntegerLayer layer(source, original, inputs.ranges);
  const TensorView filter = source.View(original.inputs[ops::kFilter]);
  const KeptOutputs kept = KeepOutputs(layer, filter.quantization, inputs, outputs);
  node.inputs[ops::kFilter] =
      graph.AddTensor(NewFilter(source[filter.id], node.op->rule.weight_axis, kept, outputs));
  SetBias(graph, node, layer.bias_type(), kept);
  if (ops::Multipliers(GraphNode(source, original)).size() <= 1) return;
  Ints pairs;
  for (const auto& epilogue : kept.epilogues)
    pairs.insert(pairs.end(), {epilogue.multiplier.fraction, epilogue.multiplier.shift});
  node.attributes.Set(ops::kMultipliers, std::move(pairs));
}

}  // namespace

void RemoveDeadChannels(Graph& graph, int32_t multiple) {
  if (multiple < 1) throw Error("channels cannot come in multiples of {}", multiple);
  const passes::LiveChannels live = passes::FindLiveChannels(graph, multiple);
  if (std::ranges::none_of(live.tensors, &Channels::shrinks)) return;
  Graph result = graph;
  for (size_t i = 0; i < graph.tensors.size(); ++i) {
    if (live.tensors[i].shrinks) result.tensors[i] = Narrowed(graph.tensors[i], live.tensors[i]);
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    Node& node = result.nodes[i];
    if (live.editable_layers[i]) {
      RewriteLayer(graph, graph.nodes[i], live, result, node);
    } else if (!node.outputs.empty() && live[node.outputs[0]].shrinks) {
      NarrowChannelwise(result, node, live[node.outputs[0]]);
    }
  }
  graph = std::move(result);
}

}  // namespace octavo
