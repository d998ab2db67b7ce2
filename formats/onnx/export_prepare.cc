// Spells out what ONNX has no operator for.

#include <algorithm>
#include <utility>

#include "formats/onnx/export_constants.h"
#include "formats/onnx/export_passes.h"
#include "formats/onnx/export_windows.h"
#include "graph/edit/layer.h"
#include "graph/edit/widen.h"
#include "graph/ir/check.h"
#include "graph/ir/values.h"
#include "graph/passes/passes.h"
#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo::onnx_export {
namespace {

using enum DataType;

// (codes - zero points) * scales, where `spread` brings a value for each channel to its elements.
void ApplyScales(Builder& builder, TensorId codes, const Quantization& quantization,
                 const std::function<TensorId(const Floats&)>& spread, TensorId into) {
  TensorId steps = builder.Cast(codes, kFloat32);
  const Ints& zeros = quantization.zero_points;
  if (!quantization.is_symmetric())
    steps = builder.Add(ops::kSub, {steps, spread({zeros.begin(), zeros.end()})});
  builder.Add(ops::kMul, {steps, spread(quantization.scales)}, {}, into);
}

// Picks the rows first, since a DequantizeLinear would convert the whole table on each run.
bool SpellEmbedding(Builder& builder, const Node& node) {
  const Tensor table = builder.graph()[node.inputs[0]];
  const auto pick = [&](TensorId rows) {
    return builder.Add(ops::kGather, {rows, node.inputs[ops::kIndices]});
  };
  const auto spread = [&](const Floats& values) {
    return values.size() == 1 ? builder.Constant({}, values)
                              : pick(builder.Constant({table.shape[0], 1}, values));
  };
  ApplyScales(builder, pick(builder.Constant(table.type, table.shape, table.data)),
              table.quantization, spread, node.outputs[0]);
  return true;
}

// A transpose could not move past an activation's scales for each channel.
bool SpellChannelScales(Builder& builder, const Node& node) {
  const Tensor codes = builder.graph()[node.inputs[0]];
  if (codes.is_constant() || codes.quantization.scales.size() <= 1) return false;
  const auto spread = [&](const Floats& values) {
    Ints extents(codes.shape.rank(), 1);
    extents[codes.quantization.axis] = static_cast<int32_t>(values.size());
    return builder.Constant(ToShape(extents), values);
  };
  ApplyScales(builder, node.inputs[0], codes.quantization, spread, node.outputs[0]);
  return true;
}

// Each side is a reversed slice.
bool SpellSymmetricPad(Builder& builder, const Node& node) {
  if (GraphNode(builder.graph(), node).get(ops::kPadMode) != ops::PadMode::kSymmetric) return false;
  const Dims amounts = node.attributes.dims(ops::kAmounts);
  TensorId padded = node.inputs[0];
  for (int axis = 0; axis < builder.rank(padded); ++axis) {
    const auto reversed = [&](const Dim& begin, const Dim& end) {
      return builder.Slice(padded, RangesAlong(builder.rank(padded), axis, begin, end, -1));
    };
    const Dim& before = amounts[2 * axis];
    const Dim& after = amounts[2 * axis + 1];
    std::vector<TensorId> parts = {padded};
    if (before != 0) parts.insert(parts.begin(), reversed(before - 1, -INT32_MAX));
    if (after != 0) parts.push_back(reversed(-1, -1 - after));
    padded = builder.Concat(parts, axis);
  }
  builder.Copy(padded, node.outputs[0]);
  return true;
}

bool SpellBatchedGather(Builder& builder, const Node& node) {
  const GraphNode view(builder.graph(), node);
  const int shared = view.get(ops::kBatchDims);
  const int axis = view.get(ops::kAxis);
  if (shared == 0) return false;
  const Dims from = builder.dims(node.inputs[0]);
  const Dims picks = builder.dims(node.inputs[ops::kIndices]);
  Dims shape = {from.elements(0, shared), from.elements(shared, axis), from[axis],
                from.elements(axis + 1, from.rank())};
  const TensorId data = builder.Reshape(node.inputs[0], shape);
  shape[2] = picks.elements(shared, picks.rank());
  const TensorId indices = builder.BroadcastTo(
      builder.Reshape(node.inputs[ops::kIndices], {shape[0], 1, shape[2], 1}), shape);
  builder.Reshape(builder.Add(ops::kGatherElements, {data, indices}, {{ops::kAxis, 2}}),
                  builder.dims(node.outputs[0]), node.outputs[0]);
  return true;
}

bool SpellTransposedProduct(Builder& builder, Node& node) {
  const Dims sides = node.attributes.dims(ops::kTransposed);
  if (sides.empty()) return false;
  for (const int side : {ops::kLeft, ops::kRight}) {
    if (sides[side] == 0) continue;
    const int rank = builder.rank(node.inputs[side]);
    node.inputs[side] = builder.Transpose(node.inputs[side], MovingAxis(rank, rank - 1, rank - 2));
  }
  node.attributes.Erase(ops::kTransposed);
  builder.Append(node);
  return true;
}

bool FoldFakeQuantizedWeights(Builder& builder, const Node& node) {
  Graph& graph = builder.graph();
  if (!AreConstant(graph, node.inputs)) return false;
  const ConstantData values = EvaluateNode(graph, node)[0];
  builder.Constant(kFloat32, builder.shape(node.outputs[0]), values, node.outputs[0]);
  return true;
}

bool SpellOut(Builder& builder, Node& node) {
  if (node.op == &ops::kEmbedding) return SpellEmbedding(builder, node);
  if (node.op == &ops::kDequantize) return SpellChannelScales(builder, node);
  if (node.op == &ops::kPad) return SpellSymmetricPad(builder, node);
  if (node.op == &ops::kGather) return SpellBatchedGather(builder, node);
  if (node.op == &ops::kMatMul) return SpellTransposedProduct(builder, node);
  if (node.op == &ops::kFakeQuant) return FoldFakeQuantizedWeights(builder, node);
  if (node.op->traits.convolves || node.op->family == &ops::kPoolFamily)
    return SpellOpenPadding(builder, node);
  return false;
}

}  // namespace

void RewriteNodes(Graph& graph, const std::function<bool(Builder&, Node&)>& rewrite) {
  Builder builder(graph, "");
  for (Node& node : std::exchange(graph.nodes, {})) {
    builder.set_prefix(node.name);
    if (!rewrite(builder, node)) graph.nodes.push_back(std::move(node));
  }
}

Attributes ClampOnly(const Graph& graph, const Node& node) {
  if (!GraphNode(graph, node).has(ops::kClamp)) return {};
  const Range clamp = ClampOf(graph, node);
  return {{ops::kClamp, Floats{clamp.min, clamp.max}}};
}

void ComputeInFloat(Builder& builder, Node node, size_t first_kept) {
  for (size_t i = 0; i < std::min(first_kept, node.inputs.size()); ++i) {
    if (node.inputs[i] != kNoTensor) node.inputs[i] = builder.Dequantized(node.inputs[i]);
  }
  AppendWithFloatResults(builder, std::move(node));
}

std::vector<ConstantData> ExposeState(Graph& graph) {
  std::vector<ConstantData> defaults;
  std::vector<std::pair<TensorId, std::string>> states;
  std::map<TensorId, TensorId> present;  // The activation that holds each one's value.
  const auto read = [&](Builder& builder, TensorId id) {
    if (id == kNoTensor || graph[id].kind != TensorKind::kState) return id;
    if (present.contains(id)) return present[id];
    const Tensor state = graph[id];
    const bool is_plain = state.quantization.empty();
    const Tensor input{state.source.empty() ? state.name : state.source,
                       is_plain ? state.type : kFloat32, state.shape};
    const TensorId first = graph.inputs.emplace_back(graph.AddTensor(input));
    Bytes values(graph.View(first).bytes());
    if (state.data) Convert(graph.View(id), *state.data, graph.View(first), values);
    defaults.push_back(MakeData(std::move(values)));
    states.emplace_back(id, input.name);
    return present[id] = is_plain
                             ? first
                             : builder.Add(ops::kQuantize, {first}, {}, builder.TemporaryLike(id));
  };
  RewriteNodes(graph, [&](Builder& builder, Node& node) {
    const TensorId first = node.inputs[0];
    for (TensorId& id : node.inputs) id = read(builder, id);
    if (node.op != &ops::kAssign) return false;
    present[first] = node.inputs[ops::kAssignValue];
    return true;
  });
  for (TensorId& id : graph.outputs) {
    if (graph[id].kind != TensorKind::kState) continue;
    Builder builder(graph, graph[id].name);
    const TensorId output = builder.TemporaryLike(id);
    graph[output].name = graph[id].name;
    id = builder.Copy(read(builder, id), output);
  }
  for (const auto& [id, name] : states) {
    Builder builder(graph, name);
    const TensorId last = builder.Dequantized(present[id]);
    const TensorId output = graph.AddTensor({name + "/next", graph[last].type});
    graph.outputs.push_back(builder.Copy(last, output));
  }
  return defaults;
}

void WidenPackedWeights(Graph& graph) {
  for (const Node& node : graph.nodes) {
    const TensorId id = InputOf(node, node.op->family->two_level_input);
    if (id == kNoTensor) continue;
    Tensor& weights = graph[id];
    Quantization& scales = weights.quantization;
    const bool two_level = scales.granularity == Granularity::kTwoLevel;
    if (two_level && weights.type != kInt4) {
      throw Error(ErrorKind::kUnsupported,
                  "ONNX cannot express {}, whose 8-bit weights have a factor for each block",
                  Describe(node));
    }
    if (weights.type != kInt4 || (!two_level && node.op != &ops::kEmbedding)) continue;
    Ints codes = Unpack(weights);
    for (size_t i = 0; two_level && i < codes.size(); ++i)
      codes[i] *= scales.factors[i / scales.block];
    weights.type = kInt8;
    weights.data = Pack(kInt8, codes);
    scales = {scales.scales, scales.zero_points};
  }
}

void SpellOutMissingForms(Graph& graph) {
  RewriteNodes(graph, [](Builder& builder, Node& node) {
    if (node.op != &ops::kAttention) return false;
    node.attributes.Erase(ops::kInIntegers);
    node.attributes.Erase(ops::kMultipliers);
    ComputeInFloat(builder, node, node.inputs.size());
    return true;
  });
  passes::ExpandAttention(graph);
  RewriteNodes(graph, SpellOut);
}

}  // namespace octavo::onnx_export
