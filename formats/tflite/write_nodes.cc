#include "formats/tflite/write_nodes.h"

#include <algorithm>
#include <set>
#include <utility>

#include "formats/tflite/exporters.h"
#include "graph/edit/layer.h"
#include "graph/edit/open_axes.h"
#include "graph/edit/widen.h"
#include "graph/ir/values.h"
#include "graph/lowering/families.h"
#include "graph/passes/passes.h"
#include "graph/recurrent/expand.h"
#include "runtime/ops/round_once.h"

namespace octavo::tflite {
namespace {

// The LSTM nodes that own their state, as TensorFlow Lite's do: fresh state that nothing else reads
// and that only their own results are assigned to.
std::set<TensorId> FindOwnedState(const Graph& graph) {
  std::map<TensorId, int> reads;
  std::map<TensorId, TensorId> assigned;
  for (const TensorId id : graph.outputs) ++reads[id];
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.inputs) ++reads[id];
    if (node.op == &ops::kAssign) assigned[node.inputs[ops::kAssignValue]] = node.inputs[0];
  }
  std::set<TensorId> owned;
  for (const Node& node : graph.nodes) {
    const auto owns = [&](int i) {
      const TensorId state = node.inputs[i];
      return assigned.contains(node.outputs[i]) && assigned[node.outputs[i]] == state &&
             reads[state] == 2 && reads[node.outputs[i]] == 1 &&
             (!graph[state].data ||
              std::ranges::count(ToReal(graph.View(state), *graph[state].data), 0.0F) ==
                  graph[state].shape.elements());
    };
    if (node.op == &ops::kLstm && owns(ops::kFirstHidden) && owns(ops::kFirstCell))
      owned.insert(&node.inputs[1], &node.inputs[3]);
  }
  return owned;
}

// Its int16 kernels either refuse a zero point or ignore it. These operators never read one.
void CheckWordsAreSymmetric(const Graph& graph, const Node& node) {
  if (node.op->traits.rearranges || node.op == &ops::kDequantize || node.op == &ops::kCast) return;
  const auto is_offset = [&](TensorId id) { return IsOffsetInt16(graph, id); };
  const bool reads_words = graph[node.inputs[0]].type == DataType::kInt16;
  if (node.op == &ops::kRequantize && graph[node.outputs[0]].type != DataType::kInt16) return;
  if (std::ranges::any_of(node.inputs, is_offset) ||
      (reads_words && std::ranges::any_of(node.outputs, is_offset)))
    throw Error(ErrorKind::kUnsupported, "its int16 kernels take no zero point");
}

void ExportNode(ModelWriter& writer, Node node, const std::set<TensorId>& owned) {
  static const std::vector<Exporter> kTables[] = {LayerExporters(), ElementwiseExporters(),
                                                  MovementExporters(), ConversionExporters(),
                                                  ResizeExporters()};
  if (node.op == &ops::kAssign) {
    if (!owned.contains(node.inputs[0]))
      writer.Write({BuiltinOperator::ASSIGN_VARIABLE,
                    {writer.Handle(node.inputs[0]), node.inputs[ops::kAssignValue]},
                    {}});
    return;
  }
  if (GraphNode(writer.graph(), node).get(ops::kRoundOnce))
    throw Error(ErrorKind::kUnsupported, "it does not round as ONNX does");
  CheckWordsAreSymmetric(writer.graph(), node);
  const auto has_fine_scales = [&](TensorId id) {
    return id != kNoTensor &&
           writer.graph()[id].quantization.granularity != Granularity::kTensorOrAxis;
  };
  if (node.op->traits.superseded || std::ranges::any_of(node.outputs, has_fine_scales))
    throw Error("it has no ranges found at run time");
  if (has_fine_scales(node.inputs[0])) throw Error("it has no scale for each row or block");
  if (HasOpenSteps(writer.graph(), node) && !owned.contains(node.inputs[ops::kFirstCell]))
    throw Error(ErrorKind::kOpenShape, "it cannot be unrolled");
  if (IsRecurrent(node)) {
    if (!owned.contains(node.inputs[ops::kFirstCell]))
      throw Error(ErrorKind::kUnsupported, "it has only an LSTM that keeps its state between runs");
    return ExportLstm(writer, node);
  }
  for (TensorId& id : node.inputs) {
    if (id == kNoTensor || writer.graph()[id].kind != TensorKind::kState) continue;
    id = writer.Write(BuiltinOperator::READ_VARIABLE, {writer.Handle(id)}, writer.Like(id));
  }
  for (const std::vector<Exporter>& table : kTables) {
    const auto found = std::ranges::find(table, node.op->family, &Exporter::family);
    if (found != table.end()) return found->write(writer, node);
  }
  throw Error("it has no such operator");
}

}  // namespace

void RefuseTypes(const ModelWriter& writer, const Node& node,
                 std::initializer_list<DataType> types) {
  const DataType type = writer.type(node.inputs[0]);
  if (std::ranges::count(types, type) > 0)
    throw Error(ErrorKind::kUnsupported, "it has no kernel for {}", Name(type));
}

void WriteClamped(ModelWriter& writer, const Node& node, bool can_fuse,
                  const std::function<void(TensorId, ActivationFunctionType)>& write) {
  Graph& graph = writer.graph();
  const TensorId output = node.outputs[0];
  const Range clamp = ClampOf(graph, node);
  const auto is_like = [&](const Range& other) {
    if (graph[output].quantization.empty()) return other == clamp;
    Node trial = node;
    trial.attributes.Set(ops::kClamp, Floats{other.min, other.max});
    return lowering::ToCodeRange(GraphNode(graph, trial)) ==
           lowering::ToCodeRange(GraphNode(graph, node));
  };
  for (const Activation& activation : kActivations) {
    if (can_fuse && activation.fused != ActivationFunctionType::NONE && activation.clamp == clamp)
      return write(output, activation.fused);
  }
  if (is_like({-INFINITY, INFINITY})) return write(output, ActivationFunctionType::NONE);
  const TensorId unclamped = writer.Like(output);
  write(unclamped, ActivationFunctionType::NONE);
  const TensorId raised = writer.Write(
      BuiltinOperator::MAXIMUM, {unclamped, writer.Scalar(output, clamp.min)}, writer.Like(output));
  writer.Write(BuiltinOperator::MINIMUM, {raised, writer.Scalar(output, clamp.max)}, output);
}

std::vector<Refusal> WriteNodes(ModelWriter& writer) {
  Graph& graph = writer.graph();
  passes::ExpandAttention(graph);
  const std::set<TensorId> kept = FindOwnedState(graph);
  ExpandRecurrent(graph, [&](const Node& node) {
    return !HasOpenSteps(graph, node) && (!kept.contains(node.inputs[ops::kFirstCell]) ||
                                          WhyNoFusedLstm(writer, node) != nullptr);
  });
  const std::set<TensorId> owned = FindOwnedState(graph);
  std::vector<Refusal> refusals;
  for (const Node& node : std::exchange(graph.nodes, {})) {
    try {
      writer.set_prefix(node.name + "/export");
      ExportNode(writer, node, owned);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kLimit || error.kind() == ErrorKind::kSystem) throw;
      refusals.push_back({node, error});
    }
  }
  return refusals;
}

std::vector<Refusal> FindRefusals(Graph graph, TfliteRuntime runtime) {
  if (runtime == TfliteRuntime::kMicro)
    FixAxes(graph, [](const OpenAxis& axis) { return axis.kind != AxisKind::kCount; });
  ModelWriter writer(graph, runtime);
  return WriteNodes(writer);
}

}  // namespace octavo::tflite
