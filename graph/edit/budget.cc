#include "graph/edit/budget.h"

#include <cstring>

#include "graph/ir/check.h"
#include "runtime/model.h"
#include "support/error.h"

namespace octavo {
namespace {

// A round figure for a tensor, a node or an attribute, so that no limit depends on the compiler.
constexpr uint64_t kPerPart = 256;

uint64_t CostOf(const TensorView& tensor) {
  return kPerPart + std::strlen(tensor.name) + tensor.quantization.scales.size_bytes() +
         tensor.quantization.zero_points.size_bytes();
}

uint64_t CostOf(const NodeView& node) {
  uint64_t bytes = kPerPart + std::strlen(node.name()) +
                   sizeof(TensorId) * (uint64_t{0} + node.input_count() + node.output_count());
  for (int i = 0; i < node.attribute_count(); ++i) {
    const AttributeView attribute = node.attribute_at(i);
    bytes += kPerPart + attribute.ints.size_bytes() + attribute.floats.size_bytes() +
             attribute.bytes.size();
  }
  return bytes;
}

}  // namespace

void Budget::CountNode() {
  if (++nodes_ > kMaxNodes)
    throw Error(ErrorKind::kLimit, "the model exceeds the limit of {} nodes", kMaxNodes);
}

void Budget::Require(uint64_t bytes) const {
  if (bytes <= limit_ - spent_) return;
  throw Error(ErrorKind::kLimit, "the model expands past {} MiB, the limit for a file of its size",
              limit_ >> 20);
}

void Budget::Spend(uint64_t bytes) {
  Require(bytes);
  spent_ += bytes;
}

void Budget::Charge(const Graph& graph, Mark& mark) {
  for (; mark.tensors < graph.tensors.size(); ++mark.tensors) {
    Spend(CostOf(graph.View(TensorId(mark.tensors))));
    Charge(graph.tensors[mark.tensors].data);
  }
  for (size_t i = mark.nodes; i < graph.nodes.size(); ++i)
    Spend(CostOf(GraphNode(graph, graph.nodes[i])));
  mark.nodes = graph.nodes.size();
}

void Budget::Charge(const ConstantData& data) {
  if (data && constants_.insert(data).second) Spend(data->size());
}

void Budget::Charge(const Model& model) {
  std::set<const std::byte*> constants;
  for (int i = 0; i < model.tensor_count(); ++i) {
    const TensorView tensor = model.tensor(TensorId{i});
    Spend(CostOf(tensor) + std::strlen(model.source(tensor.id)) +
          model.source_gains(tensor.id).size_bytes());
    if (constants.insert(tensor.data.data()).second) Spend(tensor.data.size());
  }
  for (int i = 0; i < model.node_count(); ++i) {
    CountNode();
    Spend(CostOf(model.node(i)));
  }
  for (int i = 0; i < model.metadata_count(); ++i) {
    Spend(std::strlen(model.metadata(i).key) + model.metadata(i).value.size());
  }
}

}  // namespace octavo
