#include "graph/ir/check.h"

#include <algorithm>
#include <vector>

#include "graph/ir/open_shapes.h"
#include "support/error.h"

namespace octavo {
namespace {

void CheckTensors(const Graph& graph, std::span<const TensorId> ids) {
  for (const TensorId id : ids) {
    if (id != kNoTensor) ValidateTensor(graph.View(id), "tensor");
  }
}

void InferOpenShapes(Graph& graph, const Node& node) {
  const bool open = HasOpenOperand(graph, node);
  for (int i = 0; i < std::ssize(node.outputs); ++i) {
    Tensor& output = graph[node.outputs[i]];
    output.open_shape.clear();
    if (!open) continue;
    const Dims dims = InferDims(graph, node, i);
    if (!std::ranges::equal(dims.values(), output.shape))
      throw Error(ErrorKind::kOpenShape, "its shape cannot be told from the open axes");
    output.SetDims(dims);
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

void ValidateTensor(const TensorView& tensor, const char* role) {
  const Status status = CheckTensor(tensor);
  if (status.ok()) return;
  const bool limit = status.code() == StatusCode::kUnsupported;
  throw Error(limit ? ErrorKind::kTensorLimit : ErrorKind::kInvalidNode, "{} '{}': {}", role,
              tensor.name, status.message());
}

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

std::string FirstOf(const std::vector<std::string>& names) {
  return fmt::format("'{}'{}", names[0],
                     names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "");
}

std::string ListByReason(const std::map<std::string, std::vector<std::string>>& refused) {
  std::string list;
  for (const auto& [reason, names] : refused)
    list += fmt::format("{}{} {}", list.empty() ? "" : "; ", FirstOf(names), reason);
  return list;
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
    InferOpenShapes(graph, node);
  });
}

void InferOpenShapes(Graph& graph) {
  if (graph.axes.empty()) return;
  for (const Node& node : graph.nodes)
    WithContext(Describe(node), [&] { InferOpenShapes(graph, node); });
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
