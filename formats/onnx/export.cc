#include "formats/onnx/export.h"

#include <algorithm>

#include "formats/onnx/export_passes.h"
#include "formats/onnx/exporters.h"
#include "formats/onnx/notes.h"
#include "graph/ir/check.h"
#include "graph/ir/metadata.h"
#include "graph/passes/passes.h"

namespace octavo {
namespace onnx_export {
namespace {

// By the keys at the top of the recipe that made the model.
Codes ChooseCodes(const Graph& graph) {
  const auto recipe = graph.metadata.find(kRecipeMetadataKey);
  const auto is_set = [&](const char* key) {
    return recipe != graph.metadata.end() &&
           recipe->second.find(fmt::format("\n{} = true\n", key)) <
               recipe->second.find("\n[[rule]]");
  };
  if (is_set("symmetric")) return Codes::kSymmetric;
  return is_set("signed_weights") ? Codes::kSignedWeights : Codes::kUnsigned;
}

// The oldest with all that the model needs, since runtimes for accelerators lag. 17 brought
// LayerNormalization, and 21 codes of 4 and 16 bits and scales for each block.
int ChooseOpset(const Graph& graph) {
  const auto is_recent = [&](TensorId id) {
    if (id == kNoTensor || graph[id].quantization.empty()) return false;
    return graph[id].type == DataType::kInt4 || graph[id].type == DataType::kInt16 ||
           graph[id].quantization.granularity == Granularity::kBlock;
  };
  const auto has_recent = [&](const Node& node) {
    return std::ranges::any_of(node.inputs, is_recent) ||
           std::ranges::any_of(node.outputs, is_recent);
  };
  return std::ranges::any_of(graph.nodes, has_recent) ? 21 : 17;
}

const Exporter* FindExporter(const Node& node) {
  static const std::vector<Exporter> kTables[] = {LayerExporters(),     ElementwiseExporters(),
                                                  MovementExporters(),  ResizeExporters(),
                                                  RecurrentExporters(), DetectionExporters()};
  for (const std::vector<Exporter>& table : kTables) {
    const auto found = std::ranges::find(table, node.op->family, &Exporter::family);
    if (found != table.end()) return &*found;
  }
  return nullptr;
}

void WriteNode(Writer& writer, const Node& node) {
  const Exporter* exporter = FindExporter(node);
  if (exporter == nullptr) throw Error("it has no such operator");
  exporter->write(writer, node);
}

void WriteNodes(Writer& writer) {
  std::map<std::string, std::vector<std::string>> refused;  // By operator and reason.
  for (const Node& node : writer.graph().nodes) {
    try {
      writer.set_prefix(node.name);
      WriteNode(writer, node);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kLimit || error.kind() == ErrorKind::kSystem) throw;
      const char* remedy = error.kind() == ErrorKind::kOpenShape ? "; give --input-shape" : "";
      refused[fmt::format("({}): {}{}", node.op->name, error.what(), remedy)].push_back(node.name);
      // So that the nodes after it can be tried too.
      for (int i = 0; i < std::ssize(node.outputs); ++i)
        writer.SetStored(node, writer.Scalar(0), i);
    }
  }
  if (refused.empty()) return;
  throw Error(ErrorKind::kUnsupported, "ONNX cannot express {}", ListByReason(refused));
}

// No pass knows those operators.
void RefuseSuperseded(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (!node.op->traits.superseded) continue;
    throw Error(
        ErrorKind::kUnsupported,
        "ONNX cannot express {}, which an earlier release wrote; quantize the float model again",
        Describe(node));
  }
}

Program Translate(Graph graph) {
  RefuseSuperseded(graph);
  const Codes codes = ChooseCodes(graph);
  const std::vector<ConstantData> states = ExposeState(graph);
  WidenPackedWeights(graph);
  PrepareRecurrent(graph);
  SpellRowScales(graph, codes);
  SpellOutMissingForms(graph);
  ChooseLayerForms(graph, codes);
  UseChannelsFirst(graph);
  passes::CancelRoundTrips(graph);
  passes::MergeDuplicates(graph);

  Program program;
  program.opset = ChooseOpset(graph);
  program.axes = graph.axes;
  program.metadata = onnx::WriteNotes(graph, states.size());
  Writer writer(program, graph, codes);
  for (size_t i = 0; i < states.size(); ++i)
    program[std::span(program.inputs).last(states.size())[i]].data = states[i];
  WriteNodes(writer);
  writer.DeclareOutputs();
  GuardSignedCodes(program);
  GuardLayers(program);
  NestBranches(program);
  return program;
}

}  // namespace
}  // namespace onnx_export

Bytes ExportOnnx(Graph graph) { return Encode(onnx_export::Translate(std::move(graph))); }

}  // namespace octavo
