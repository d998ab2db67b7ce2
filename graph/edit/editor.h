// Rewrites a graph in place, keeping track of who writes and reads each tensor. Each edit takes
// time in proportion to what it touches, so a pass over n nodes is linear.

#pragma once

#include <deque>
#include <functional>
#include <list>
#include <memory_resource>
#include <unordered_map>
#include <vector>

#include "graph/edit/builder.h"

namespace octavo {

// The graph's own list of nodes is empty until the editor is destroyed. Nodes keep their addresses,
// even removed ones. A pass may change attributes directly, and operands only through the editor.
class Editor {
 public:
  explicit Editor(Graph& graph);
  ~Editor();
  Editor(const Editor&) = delete;
  Editor& operator=(const Editor&) = delete;

  Graph& graph() const { return graph_; }
  Tensor& operator[](TensorId id) const { return graph_[id]; }
  GraphNode View(const Node& node) const { return {graph_, node}; }

  // Visits the nodes that are not frozen or removed. New ones before the current one are skipped.
  void ForEach(const std::function<void(Node&)>& visit);
  void ForEachBackward(const std::function<void(Node&)>& visit);  // Frozen ones too.

  Node* Producer(TensorId id) const;
  // Null unless `op` writes it in a node that is not frozen.
  Node* Producer(TensorId id, const Operator& op) const;
  const std::vector<Node*>& Readers(TensorId id) const;  // Once for each read.
  bool IsOutput(TensorId id) const;
  bool IsUnused(TensorId id) const { return Readers(id).empty() && !IsOutput(id); }
  // The producer, if it is not frozen and just one operand reads the tensor.
  Node* ExclusiveProducer(TensorId id) const;

  void SetInput(Node& node, size_t index, TensorId id);
  void SetOutput(Node& node, size_t index, TensorId id);
  void ReplaceReads(TensorId from, TensorId to);  // In nodes; outputs of the graph stay.
  void Remove(Node& node);
  // Removes a node whose output equals `same`, or makes it a copy if the graph needs both names.
  void Bypass(Node& node, TensorId same);

  // Puts the nodes that `build` makes before `place`.
  void Insert(Node& place, const std::function<void(Builder&)>& build);
  // Likewise in the node's place. They must write its outputs, and the last one gets its name.
  void Replace(Node& node, const std::function<void(Builder&)>& build);

 private:
  struct Uses {
    Node* producer = nullptr;
    std::vector<Node*> readers = {};
    bool is_output = false;
  };

  using Nodes = std::pmr::list<Node>;

  Uses& UsesOf(TensorId id) const;
  void Adopt(Nodes::iterator before);
  void Forget(Node& node, TensorId input);

  Graph& graph_;
  std::pmr::monotonic_buffer_resource memory_;  // Keeps a long graph in order, for the cache.
  Nodes nodes_{&memory_};                       // A removed one has no operator.
  std::pmr::unordered_map<const Node*, Nodes::iterator> places_{&memory_};
  mutable std::deque<Uses> uses_;  // From kNoTensor on. Growing it moves none.
};

// The producer of a float tensor, unless it is frozen or training gave the tensor a range.
Node* PlainProducer(const Editor& editor, TensorId id);
// The same, unless it clamps.
Node* UnalteredProducer(const Editor& editor, TensorId id);

// Whether there is a node, and `test` holds for its two operands in either order.
bool InEitherOrder(const Node* node, const auto& test) {
  return node != nullptr &&
         (test(node->inputs[0], node->inputs[1]) || test(node->inputs[1], node->inputs[0]));
}

}  // namespace octavo
