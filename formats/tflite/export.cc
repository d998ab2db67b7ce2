#include "formats/tflite/export.h"

#include <algorithm>

#include "formats/tflite/spell_out.h"
#include "formats/tflite/write_nodes.h"
#include "graph/edit/open_axes.h"
#include "graph/ir/check.h"
#include "graph/ir/metadata.h"

namespace octavo {
namespace {

// By operator and reason.
std::string ListRefusals(const std::vector<tflite::Refusal>& refusals) {
  std::map<std::string, std::vector<std::string>> groups;
  for (const auto& [node, error] : refusals) {
    const bool open = error.kind() == ErrorKind::kOpenShape;
    groups[fmt::format("({}): {}", node.op->name,
                       open ? "it needs the fixed shapes that --input-shape gives" : error.what())]
        .push_back(node.name);
  }
  return ListByReason(groups);
}

// Empty if there are `refusals`.
Bytes TryExport(Graph graph, TfliteRuntime runtime, std::vector<tflite::Refusal>& refusals) {
  SpellOut(graph, runtime);
  tflite::ModelWriter writer(graph, runtime);
  refusals = tflite::WriteNodes(writer);
  return refusals.empty() ? writer.Finish() : Bytes();
}

}  // namespace

Bytes ExportTflite(Graph graph, TfliteRuntime runtime) {
  std::vector<tflite::Refusal> refusals;
  if (runtime == TfliteRuntime::kLite && std::ranges::any_of(graph.axes, IsUnboundedBatch)) {
    if (Bytes file = TryExport(graph, runtime, refusals); refusals.empty()) return file;
  }
  FixAxes(graph, IsUnboundedBatch);
  for (const OpenAxis& axis : graph.axes) {
    if (runtime != TfliteRuntime::kMicro || axis.kind == AxisKind::kCount) continue;
    throw Error(ErrorKind::kUnsupported,
                "axis '{}' is open, and {} runs only the fixed shapes that --input-shape gives",
                axis.name, Name(runtime));
  }
  if (Bytes file = TryExport(graph, runtime, refusals); refusals.empty()) return file;
  std::string list = ListRefusals(refusals);
  if (graph.metadata.contains(kRecipeMetadataKey) && list.find("--input-shape") == list.npos) {
    list +=
        ". `octavo quantize FLOAT_MODEL --calibration DATA -o MODEL.tflite` chooses among the "
        "forms that it has";
  }
  throw Error(ErrorKind::kUnsupported, "{} cannot express {}", Name(runtime), list);
}

std::set<std::string> FindInexpressibleNodes(Graph graph, TfliteRuntime runtime) {
  FixAxes(graph, [](const OpenAxis& axis) { return axis.kind == AxisKind::kBatch; });
  std::set<std::string> names;
  for (const SpelledNode& node : SpellOut(graph, runtime)) {
    if (node.in_float) names.insert(node.name);
  }
  for (const tflite::Refusal& refusal : tflite::FindRefusals(std::move(graph), runtime))
    names.insert(refusal.node.name);
  return names;
}

std::string WarnOfSpelledNodes(Graph graph, TfliteRuntime runtime) {
  const std::vector<SpelledNode> spelled = SpellOut(graph, runtime);
  if (spelled.empty()) return {};
  std::vector<std::string> names;
  for (const SpelledNode& node : spelled) names.push_back(node.name);
  const auto floats = std::ranges::count(spelled, true, &SpelledNode::in_float);
  return fmt::format(
      "{} has no exact kernel for node {} ({}), so other operators stand in{}. The file may round "
      "otherwise than the model; `octavo verify` compares the two",
      Name(runtime), FirstOf(names), spelled[0].op, floats > 0 ? ", some of them in float" : "");
}

}  // namespace octavo
