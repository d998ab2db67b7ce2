#include "formats/onnx/notes.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "formats/onnx/document.h"
#include "graph/edit/builder.h"
#include "graph/ir/metadata.h"
#include "runtime/ops/all.h"
#include "support/text.h"

namespace octavo::onnx {
namespace {

std::string StateKey(const std::string& output) { return "octavo.state:" + output; }
std::string QuantizationKey(const Tensor& port) { return "octavo.quantization/" + port.name; }

// Whether it has the same key in a graph and in a file.
bool IsShared(const std::string& key) {
  return IsExportedKey(key) || key.starts_with(kLabelNamesPrefix);
}

// The one scale that all readers give to a plain input. Empty if any reads it otherwise.
Quantization ScaleOfReaders(const Graph& graph, TensorId input) {
  Quantization found;
  for (const Node& node : graph.nodes) {
    if (std::ranges::count(node.inputs, input) == 0) continue;
    const Tensor& codes = graph[node.outputs[0]];
    if (node.op != &ops::kCast || codes.type != graph[input].type ||
        codes.quantization.scales.size() != 1 || (!found.empty() && found != codes.quantization))
      return {};
    found = codes.quantization;
  }
  return found;
}

}  // namespace

Notes WriteNotes(const Graph& graph, size_t states) {
  Notes notes;
  constexpr std::string_view kPrefix = kOnnxMetadataPrefix;
  for (const auto& [key, text] : graph.metadata) {
    if (IsShared(key)) notes[key] = DecodeText(text);  // A label file need not be UTF-8.
    if (key.starts_with(kPrefix)) notes[key.substr(kPrefix.size())] = text;
  }
  for (const std::vector<TensorId>* ports : {&graph.inputs, &graph.outputs}) {
    for (const TensorId id : *ports) {
      if (graph[id].quantization.scales.size() != 1) continue;
      const QuantizationView own = graph.View(id).quantization;
      notes[QuantizationKey(graph[id])] =
          fmt::format("scale={}\nzero_point={}\n", own.scale(), own.zero_point());
    }
  }
  for (size_t i = 0; i < states; ++i) {
    notes[StateKey(graph[std::span(graph.outputs).last(states)[i]].name)] =
        graph[std::span(graph.inputs).last(states)[i]].name;
  }
  return notes;
}

void ReadNotes(const Notes& notes, StoredGraph& stored, Graph& graph) {
  for (const auto& [key, text] : notes) {
    if (IsShared(key)) graph.metadata[key] = text;
    if (!key.starts_with("octavo.")) graph.metadata[kOnnxMetadataPrefix + key] = text;
  }
  for (const Port& output : stored.outputs) {
    const auto note = notes.find(StateKey(output.name));
    if (note == notes.end()) continue;
    const auto first = std::ranges::find_if(stored.initializers, [&](const StoredTensor& own) {
      return own.tensor.name == note->second && own.type.exact;
    });
    if (first == stored.initializers.end()) continue;
    first->tensor.kind = TensorKind::kState;
    graph.inputs.push_back(graph.AddTensor(std::move(first->tensor)));
    stored.initializers.erase(first);
  }
}

void CloseStates(const Notes& notes, const StoredGraph& stored, Graph& graph) {
  std::map<std::string, TensorId> states;
  while (!graph.inputs.empty() && graph[graph.inputs.back()].kind == TensorKind::kState) {
    states[graph[graph.inputs.back()].name] = graph.inputs.back();
    graph.inputs.pop_back();
  }
  const std::vector<TensorId> outputs = std::exchange(graph.outputs, {});
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto note = notes.find(StateKey(stored.outputs[i].name));
    if (note != notes.end() && states.contains(note->second)) {
      Builder(graph, note->second).Assign(states.at(note->second), outputs[i]);
    } else {
      graph.outputs.push_back(outputs[i]);
    }
  }
}

void RestoreInputScales(const Notes& notes, Graph& graph) {
  for (const TensorId id : graph.inputs) {
    if (notes.contains(QuantizationKey(graph[id])))
      graph[id].quantization = ScaleOfReaders(graph, id);
  }
}

}  // namespace octavo::onnx
