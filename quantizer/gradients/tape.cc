#include "quantizer/gradients/tape.h"

#include <algorithm>
#include <set>

#include "data/as_floats.h"
#include "runtime/ops/common.h"
#include "support/error.h"

namespace octavo::training {
namespace {

// By tensor, whether it is a float that a variable affects.
std::vector<bool> FindAffected(const Graph& graph, std::span<const TensorId> variables) {
  std::vector<bool> affected(graph.tensors.size());
  for (const TensorId id : variables) affected[Index(id)] = true;
  for (const Node& node : graph.nodes) {
    const bool any = std::ranges::any_of(
        node.inputs, [&](TensorId id) { return id != kNoTensor && affected[Index(id)]; });
    for (const TensorId id : node.outputs)
      affected[Index(id)] = any && graph[id].type == DataType::kFloat32;
  }
  return affected;
}

// A tensor has one value and one gradient here, which state that changes on the way would not.
void CheckStateIsReadFirst(const Graph& graph) {
  std::set<TensorId> written;
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.inputs) {
      if (id == kNoTensor || graph[id].kind != TensorKind::kState) continue;
      if (written.contains(id)) {
        throw Error("{} uses state '{}' after it has changed, and training cannot follow that",
                    Describe(node), graph[id].name);
      }
      if (node.op->family->writes_state) written.insert(id);
    }
  }
}

}  // namespace

Tape::Tape(const OwnedModel& model, int threads, const Graph& graph)
    : graph_(graph),
      runner_(model, RunOptions{.threads = threads, .observe = true}),
      rules_(graph.nodes.size()),
      copies_(graph.tensors.size()),
      stored_(graph.tensors.size()),
      gradients_(graph.tensors.size()) {
  for (size_t i = 0; i < graph.tensors.size(); ++i) {
    const Tensor& tensor = graph.tensors[i];
    if (tensor.kind == TensorKind::kState && !tensor.data)
      copies_[i].resize(ByteSize(tensor.type, tensor.shape));
    stored_[i] = tensor.data ? *tensor.data : copies_[i];
  }
}

Tape::Tape(const Graph& graph, int threads, const OwnedModel& model) : Tape(model, threads, graph) {
  const auto want = [&](TensorId id) {
    if (graph[id].type == DataType::kFloat32)
      gradients_[Index(id)].resize(graph[id].shape.elements());
  };
  const auto is_wanted = [&](TensorId id) { return id != kNoTensor && !gradient(id).empty(); };
  std::ranges::for_each(graph.inputs, want);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    std::ranges::for_each(node.outputs, want);
    if (!node.outputs.empty() && is_wanted(node.outputs[0]) &&
        std::ranges::any_of(node.inputs, is_wanted))
      rules_[i] = FindGradientRule(*node.op);
  }
}

Tape::Tape(const Graph& graph, const OwnedModel& model, std::span<const TensorId> variables)
    : Tape(model, 1, graph) {
  const std::vector<bool> affected = FindAffected(graph, variables);
  const auto want = [&](std::span<const TensorId> ids) {
    for (const TensorId id : ids) {
      if (id != kNoTensor && affected[Index(id)])
        gradients_[Index(id)].resize(graph[id].shape.elements());
    }
  };
  want(variables);
  want(graph.outputs);
  std::string lacking;
  std::set<const Operator*> named;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    if (std::ranges::all_of(node.outputs, [&](TensorId id) { return gradient(id).empty(); }))
      continue;
    want(node.inputs);
    rules_[i] = FindGradientRule(*node.op);
    if (rules_[i] == nullptr && named.insert(node.op).second) {
      lacking +=
          fmt::format("{}{} (node '{}')", lacking.empty() ? "" : ", ", node.op->name, node.name);
    }
  }
  if (!lacking.empty()) throw Error("there is no gradient for {}", lacking);
  CheckStateIsReadFirst(graph);
}

// The arena is reused as the model runs.
void Tape::Record(TensorId id, std::span<const std::byte> stored) {
  copies_[Index(id)].assign(stored.begin(), stored.end());
  stored_[Index(id)] = copies_[Index(id)];
}

void Tape::Forward(std::span<const Bytes> inputs, bool fresh) {
  Interpreter& interpreter = runner_.interpreter();
  if (fresh) interpreter.ResetState();
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::ranges::copy(inputs[i], runner_.input(i).begin());
    Record(graph_.inputs[i], inputs[i]);
  }
  for (size_t step = 0; step < graph_.nodes.size(); ++step) {
    const std::vector<TensorId>& outputs = graph_.nodes[step].outputs;
    const ModelNode compiled = runner_.model().node(static_cast<int>(step));
    for (size_t i = 0; rules_[step] != nullptr && i < graph_.nodes[step].inputs.size(); ++i) {
      const TensorId id = graph_.nodes[step].inputs[i];
      if (id != kNoTensor && graph_[id].kind == TensorKind::kState)
        Record(id, interpreter.tensor(compiled.input_ids()[i]));
    }
    ThrowIfFailed(interpreter.RunStep(step));
    for (size_t i = 0; i < outputs.size(); ++i) {
      Record(outputs[i], interpreter.tensor(compiled.output_ids()[i]));
      std::ranges::fill(gradient(outputs[i]), 0.0F);
    }
  }
}

std::span<const float> Tape::value(TensorId id) const { return AsFloats(stored_[Index(id)]); }

void Tape::Backpropagate() {
  for (size_t i = graph_.nodes.size(); i-- > 0;) {
    if (rules_[i] == nullptr) continue;
    const Node& node = graph_.nodes[i];
    const std::span<float> incoming = gradient(node.outputs[0]);
    if (const auto clamp = GraphNode(graph_, node).get(ops::kClamp); !clamp.empty()) {
      const float low = clamp[0];
      const float high = clamp[1];
      const std::span<const float> y = value(node.outputs[0]);
      for (size_t k = 0; k < y.size(); ++k)
        incoming[k] *= static_cast<float>(y[k] > low) * static_cast<float>(y[k] < high);
    }
    rules_[i]({graph_, node, stored_, gradients_, incoming});
  }
}

}  // namespace octavo::training
