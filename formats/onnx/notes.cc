#include "formats/onnx/notes.h"

#include <algorithm>
#include <utility>

#include "formats/onnx/document.h"
#include "graph/edit/builder.h"
#include "graph/ir/metadata.h"

namespace octavo::onnx {
namespace {

std::string StateKey(const std::string& output) { return "octavo.state:" + output; }

}  // namespace

Notes WriteNotes(const Graph& graph, size_t states) {
  Notes notes;
  for (const char* key : kExportedKeys) {
    if (graph.metadata.contains(key)) notes[key] = graph.metadata.at(key);
  }
  for (size_t i = 0; i < states; ++i) {
    notes[StateKey(graph[std::span(graph.outputs).last(states)[i]].name)] =
        graph[std::span(graph.inputs).last(states)[i]].name;
  }
  return notes;
}

void ReadNotes(const Notes& notes, StoredGraph& stored, Graph& graph) {
  for (const char* key : kExportedKeys) {
    if (notes.contains(key)) graph.metadata[key] = notes.at(key);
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

}  // namespace octavo::onnx
