#include "graph/ir/check.h"

#include <vector>

#include "support/error.h"

namespace octavo {
namespace {

void CheckTensors(const Graph& graph, std::span<const TensorId> ids) {
  for (const TensorId id : ids) {
    if (id == kNoTensor) continue;
    const Status status = CheckTensor(graph.View(id));
    if (!status.ok())
      throw Error(ErrorKind::kInvalidNode, "tensor '{}': {}", graph[id].name, status.message());
  }
}

// Follows which activations hold a value, as the nodes run in order.
class DataFlow {
 public:
  explicit DataFlow(const Graph& graph) : graph_(graph), written_(graph.tensors.size()) {}

  void Read(std::span<const TensorId> ids) const {
    CheckTensors(graph_, ids);
    for (const TensorId id : ids) {
      if (id != kNoTensor && graph_[id].kind == TensorKind::kActivation && !written_[Index(id)]) {
        throw Error("tensor '{}' is read before anything writes it", graph_[id].name);
      }
    }
  }

  void Write(std::span<const TensorId> ids) {
    CheckTensors(graph_, ids);
    for (const TensorId id : ids) {
      if (graph_[id].kind != TensorKind::kActivation || written_[Index(id)]) {
        throw Error("tensor '{}' already has a value", graph_[id].name);
      }
      written_[Index(id)] = true;
    }
  }

 private:
  const Graph& graph_;
  std::vector<bool> written_;
};

}  // namespace

void ThrowIfAnyUnsupported(const std::map<std::string, int>& node_counts) {
  if (node_counts.empty()) return;
  std::string list;
  for (const auto& [name, count] : node_counts) {
    list += fmt::format("{}{} ({} {})", list.empty() ? "" : ", ", name, count,
                        count == 1 ? "node" : "nodes");
  }
  throw Error(ErrorKind::kUnsupported, "unsupported {}: {}",
              node_counts.size() == 1 ? "operator" : "operators", list);
}

void InferShapes(Graph& graph, const Node& node) {
  WithContext(Describe(node), [&] {
    const GraphNode view(graph, node);
    CheckTensors(graph, node.inputs);
    ThrowIfFailed(CheckSignature(view));
    std::vector<Shape> shapes(node.outputs.size());
    for (int i = 0; i < view.output_count(); ++i) {
      ThrowIfFailed(node.op->family->infer(view, i, shapes[i]));
    }
    for (size_t i = 0; i < shapes.size(); ++i) graph[node.outputs[i]].shape = shapes[i];
    CheckTensors(graph, node.outputs);
  });
}

void Validate(const Graph& graph) {
  DataFlow flow(graph);
  WithContext("the model's inputs", [&] { flow.Write(graph.inputs); });
  for (const Node& node : graph.nodes) {
    WithContext(Describe(node), [&] {
      flow.Read(node.inputs);
      flow.Write(node.outputs);
      ThrowIfFailed(CheckNode(GraphNode(graph, node)));
    });
  }
  WithContext("the model's outputs", [&] { flow.Read(graph.outputs); });
}

}  // namespace octavo
