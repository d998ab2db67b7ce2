#include "graph/edit/editor.h"

#include <algorithm>
#include <utility>

#include "runtime/ops/common.h"
#include "runtime/ops/reshape.h"

namespace octavo {

Editor::Editor(Graph& graph) : graph_(graph) {
  places_.reserve(graph.nodes.size());
  Adopt(nodes_.end());
  for (const TensorId id : graph.outputs) UsesOf(id).is_output = true;
}

Editor::~Editor() {
  graph_.nodes.clear();
  for (Node& node : nodes_) {
    if (node.op != nullptr) graph_.nodes.push_back(std::move(node));
  }
}

void Editor::Adopt(Nodes::iterator before) {
  for (Node& added : graph_.nodes) {
    const auto place = nodes_.insert(before, std::move(added));
    places_[&*place] = place;
    for (const TensorId id : place->inputs) {
      if (id != kNoTensor) UsesOf(id).readers.push_back(&*place);
    }
    for (const TensorId id : place->outputs) UsesOf(id).producer = &*place;
  }
  graph_.nodes.clear();
}

void Editor::ForEach(const std::function<void(Node&)>& visit) {
  for (Node& node : nodes_) {
    if (node.op != nullptr && !node.frozen) visit(node);
  }
}

void Editor::ForEachBackward(const std::function<void(Node&)>& visit) {
  for (auto place = nodes_.end(); place != nodes_.begin();) {
    if ((--place)->op != nullptr) visit(*place);
  }
}

Editor::Uses& Editor::UsesOf(TensorId id) const {
  const size_t index = static_cast<int64_t>(id) - static_cast<int64_t>(kNoTensor);
  if (index >= uses_.size()) uses_.resize(index + 1);
  return uses_[index];
}

Node* Editor::Producer(TensorId id) const { return UsesOf(id).producer; }
const std::vector<Node*>& Editor::Readers(TensorId id) const { return UsesOf(id).readers; }
bool Editor::IsOutput(TensorId id) const { return UsesOf(id).is_output; }

Node* Editor::Producer(TensorId id, const Operator& op) const {
  Node* node = Producer(id);
  return node != nullptr && node->op == &op && !node->frozen ? node : nullptr;
}

Node* Editor::ExclusiveProducer(TensorId id) const {
  Node* node = Producer(id);
  return node != nullptr && !node->frozen && Readers(id).size() == 1 && !IsOutput(id) ? node
                                                                                      : nullptr;
}

void Editor::Forget(Node& node, TensorId input) {
  if (input == kNoTensor) return;
  std::vector<Node*>& readers = UsesOf(input).readers;
  readers.erase(std::ranges::find(readers, &node));
}

void Editor::SetInput(Node& node, size_t index, TensorId id) {
  if (index >= node.inputs.size()) node.inputs.resize(index + 1, kNoTensor);
  Forget(node, node.inputs[index]);
  node.inputs[index] = id;
  if (id != kNoTensor) UsesOf(id).readers.push_back(&node);
}

void Editor::SetOutput(Node& node, size_t index, TensorId id) {
  UsesOf(node.outputs[index]).producer = nullptr;
  node.outputs[index] = id;
  UsesOf(id).producer = &node;
}

void Editor::ReplaceReads(TensorId from, TensorId to) {
  for (Node* reader : std::exchange(UsesOf(from).readers, {})) {
    *std::ranges::find(reader->inputs, from) = to;
    UsesOf(to).readers.push_back(reader);
  }
}

void Editor::Remove(Node& node) {
  for (const TensorId id : node.inputs) Forget(node, id);
  for (const TensorId id : node.outputs) {
    if (Producer(id) == &node) UsesOf(id).producer = nullptr;
  }
  node.op = nullptr;
}

void Editor::Bypass(Node& node, TensorId same) {
  const TensorId output = node.outputs[0];
  Node* producer = Producer(same);
  if (!graph_[same].trained_range) graph_[same].trained_range = graph_[output].trained_range;
  if (!IsOutput(output)) {
    Remove(node);
    ReplaceReads(output, same);
  } else if (producer != nullptr && !IsOutput(same)) {
    Remove(node);
    SetOutput(*producer, std::ranges::find(producer->outputs, same) - producer->outputs.begin(),
              output);
    ReplaceReads(same, output);
  } else if (node.op != &ops::kReshape) {
    Replace(node, [&](Builder& builder) { builder.Copy(same, output); });
  }
}

void Editor::Insert(Node& place, const std::function<void(Builder&)>& build) {
  Builder builder(graph_, place.name);
  build(builder);
  Adopt(places_.at(&place));
}

void Editor::Replace(Node& node, const std::function<void(Builder&)>& build) {
  Insert(node, [&](Builder& builder) {
    build(builder);
    if (!graph_.nodes.empty()) graph_.nodes.back().name = node.name;
  });
  Remove(node);
}

Node* PlainProducer(const Editor& editor, TensorId id) {
  Node* node = editor.Producer(id);
  if (node == nullptr || node->frozen) return nullptr;
  return editor[id].type == DataType::kFloat32 && !editor[id].trained_range ? node : nullptr;
}

Node* UnalteredProducer(const Editor& editor, TensorId id) {
  Node* node = PlainProducer(editor, id);
  return node != nullptr && !editor.View(*node).has(ops::kClamp) ? node : nullptr;
}

}  // namespace octavo
