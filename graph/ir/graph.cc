#include "graph/ir/graph.h"

#include <unordered_map>
#include <utility>

namespace octavo {
namespace {

// The owner is moved, so `bytes` must lie in memory that it points to.
template <typename Owner>
ConstantData Hold(std::span<const std::byte> bytes, Owner owner) {
  const auto held =
      std::make_shared<const std::pair<std::span<const std::byte>, Owner>>(bytes, std::move(owner));
  return {held, &held->first};
}

}  // namespace

ConstantData BorrowData(std::shared_ptr<const void> owner, std::span<const std::byte> bytes) {
  constexpr size_t kMinBorrowed = 4096;
  if (bytes.size() < kMinBorrowed || reinterpret_cast<uintptr_t>(bytes.data()) % 8 != 0)
    return MakeData(bytes);
  return Hold(bytes, std::move(owner));
}

ConstantData MakeData(Bytes&& bytes) {
  const std::span<const std::byte> view = bytes;
  return Hold(view, std::move(bytes));
}

ConstantData MakeData(std::span<const std::byte> bytes) {
  return MakeData(Bytes(bytes.begin(), bytes.end()));
}

void Tensor::SetDims(const Dims& dims) {
  shape = Shape(dims.values());
  open_shape = dims.is_open() ? dims : Dims();
}

TensorId Graph::AddTensor(Tensor tensor) {
  tensors.push_back(std::move(tensor));
  return TensorId(tensors.size() - 1);
}

TensorView Graph::View(TensorId id) const {
  if (id == kNoTensor) return {};
  const Tensor& tensor = (*this)[id];
  const Quantization& quantization = tensor.quantization;
  return {.id = id,
          .name = tensor.name.c_str(),
          .type = tensor.type,
          .kind = tensor.kind,
          .shape = tensor.shape,
          .quantization = {quantization.scales, quantization.zero_points, quantization.axis,
                           quantization.granularity, quantization.block, quantization.factors},
          .data = tensor.data ? *tensor.data : std::span<const std::byte>()};
}

TensorView GraphNode::input(int index) const {
  return index >= 0 && index < input_count() ? graph_.View(node_.inputs[index]) : TensorView();
}

void MakeNamesUnique(Graph& graph) {
  std::unordered_map<std::string, int> uses;
  std::vector<bool> seen(graph.tensors.size());
  const auto visit = [&](const std::vector<TensorId>& ids, bool may_rename) {
    for (const TensorId id : ids) {
      if (id == kNoTensor || graph[id].is_constant() || seen[Index(id)]) continue;
      seen[Index(id)] = true;
      std::string& name = graph[id].name;
      while (const int earlier = uses[name]++) {
        if (!may_rename) break;
        name += "#" + std::to_string(earlier + 1);
      }
    }
  };
  visit(graph.inputs, false);
  visit(graph.outputs, false);
  for (const Node& node : graph.nodes) {
    visit(node.inputs, true);
    visit(node.outputs, true);
  }
}

Graph IsolateNode(const Graph& graph, const Node& node) {
  Graph result;
  Node& copy = result.nodes.emplace_back(node);
  std::map<TensorId, TensorId> renamed = {{kNoTensor, kNoTensor}};
  for (TensorId& id : copy.inputs) {
    if (!renamed.contains(id)) {
      renamed[id] = result.AddTensor(graph[id]);
      if (graph[id].kind == TensorKind::kActivation) result.inputs.push_back(renamed[id]);
    }
    id = renamed[id];
  }
  for (TensorId& id : copy.outputs) id = result.AddTensor(graph[id]);
  result.outputs = copy.outputs;
  copy.attributes.Fix();
  for (Tensor& tensor : result.tensors) tensor.open_shape.clear();
  return result;
}

std::string Describe(const Node& node) {
  return "node '" + node.name + "' (" + node.op->name + ")";
}

Ints IndicesOf(std::span<const TensorId> ids) {
  Ints indices;
  for (const TensorId id : ids) indices.push_back(static_cast<int32_t>(id));
  return indices;
}

}  // namespace octavo
