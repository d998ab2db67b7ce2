#include "formats/tflite/export.h"

#include <algorithm>
#include <set>
#include <utility>

#include "formats/tflite/exporters.h"
#include "graph/edit/layer.h"
#include "graph/edit/open_axes.h"
#include "graph/ir/metadata.h"
#include "graph/ir/summary.h"
#include "graph/ir/values.h"
#include "graph/lowering/families.h"
#include "graph/passes/passes.h"
#include "graph/recurrent/expand.h"

namespace octavo {
namespace tflite {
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
  const auto has_fine_scales = [&](TensorId id) {
    return id != kNoTensor &&
           writer.graph()[id].quantization.granularity != Granularity::kTensorOrAxis;
  };
  if (node.op->traits.superseded || std::ranges::any_of(node.outputs, has_fine_scales))
    throw Error("it has no ranges found at run time");
  if (has_fine_scales(node.inputs[0])) throw Error("it has no scale for each row or block");
  if (HasOpenSteps(writer.graph(), node) && !owned.contains(node.inputs[ops::kFirstCell]))
    throw Error(ErrorKind::kOpenShape, "it cannot be unrolled");
  if (node.op == &ops::kLstm) {
    if (!owned.contains(node.inputs[ops::kFirstCell]))
      throw Error("its integer LSTM always keeps its state between runs, and this one does not");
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
  if (std::ranges::count(types, type) > 0) throw Error("it has no kernel for {}", Name(type));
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

}  // namespace tflite

namespace {

// Gives the nodes that are refused, by operator and reason.
std::map<std::string, std::vector<std::string>> WriteNodes(tflite::ModelWriter& writer) {
  Graph& graph = writer.graph();
  passes::ExpandAttention(graph);
  const std::set<TensorId> kept = tflite::FindOwnedState(graph);
  ExpandRecurrent(graph, [&](const Node& node) {
    return !HasOpenSteps(graph, node) && (!kept.contains(node.inputs[ops::kFirstCell]) ||
                                          tflite::WhyNoFusedLstm(graph, node) != nullptr);
  });
  const std::set<TensorId> owned = tflite::FindOwnedState(graph);
  std::map<std::string, std::vector<std::string>> refused;
  for (const Node& node : std::exchange(graph.nodes, {})) {
    try {
      writer.set_prefix(node.name + "/export");
      tflite::ExportNode(writer, node, owned);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kLimit || error.kind() == ErrorKind::kSystem) throw;
      const bool open = error.kind() == ErrorKind::kOpenShape;
      refused[fmt::format(
                  "({}): {}", node.op->name,
                  open ? "it needs the fixed shapes that --input-shape gives" : error.what())]
          .push_back(node.name);
    }
  }
  return refused;
}

}  // namespace

std::set<std::string> FindInexpressibleNodes(Graph graph) {
  FixAxes(graph, [](const OpenAxis& axis) { return axis.kind == AxisKind::kBatch; });
  tflite::ModelWriter writer(graph);
  std::set<std::string> all;
  for (const auto& [reason, names] : WriteNodes(writer)) all.insert(names.begin(), names.end());
  return all;
}

Bytes ExportTflite(Graph graph) {
  // TensorFlow Lite Micro computes no shapes, so a batch that nobody asked for stays open only
  // where that is free.
  const auto is_plain_batch = [](const OpenAxis& axis) {
    return axis.kind == AxisKind::kBatch && axis.bound == 0;
  };
  if (std::ranges::any_of(graph.axes, is_plain_batch)) {
    Graph open = graph;
    tflite::ModelWriter writer(open);
    if (WriteNodes(writer).empty() &&
        (!writer.computes_shapes() || !std::ranges::all_of(graph.axes, is_plain_batch)))
      return writer.Finish();
    FixAxes(graph, is_plain_batch);
  }
  tflite::ModelWriter writer(graph);
  const auto refused = WriteNodes(writer);
  if (refused.empty()) return writer.Finish();
  std::string list;
  for (const auto& [reason, names] : refused) {
    list +=
        fmt::format("{}'{}'{} {}", list.empty() ? "" : "; ", names[0],
                    names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "", reason);
  }
  if (graph.metadata.contains(kRecipeMetadataKey) && list.find("--input-shape") == list.npos)
    list +=
        ". `octavo quantize FLOAT_MODEL --calibration DATA -o MODEL.tflite` chooses among the "
        "forms that it has";
  throw Error(ErrorKind::kUnsupported, "TensorFlow Lite cannot express {}", list);
}

}  // namespace octavo
