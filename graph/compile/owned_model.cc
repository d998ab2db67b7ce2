#include "graph/compile/owned_model.h"

#include <algorithm>
#include <string>
#include <utility>

#include "graph/compile/open_shapes.h"
#include "support/error.h"

namespace octavo {
namespace {

template <typename T>
std::vector<T> ToVector(std::span<const T> values) {
  return {values.begin(), values.end()};
}

}  // namespace

OwnedModel::OwnedModel(AlignedBuffer bytes)
    : bytes_(std::make_shared<const AlignedBuffer>(std::move(bytes))) {
  ThrowIfFailed(Model::Load(bytes_->span(), AllOperators(), model_));
}

void OwnedModel::ShareConstantsWith(Graph& graph) const {
  const auto as_key = [](std::span<const std::byte> data) {
    return std::string_view(reinterpret_cast<const char*>(data.data()), data.size());
  };
  std::map<std::string_view, std::span<const std::byte>> own;
  for (int i = model_.arena_tensor_count(); i < model_.tensor_count(); ++i)
    own[as_key(model_.tensor(TensorId{i}).data)] = model_.tensor(TensorId{i}).data;
  std::map<const void*, ConstantData> shared;
  for (Tensor& tensor : graph.tensors) {
    const auto found = tensor.data ? own.find(as_key(*tensor.data)) : own.end();
    if (found == own.end()) continue;
    const auto [entry, added] = shared.try_emplace(found->second.data());
    if (added) entry->second = BorrowData(bytes_, found->second);
    tensor.data = entry->second;
  }
}

std::string_view FindMetadata(const Model& model, std::string_view key) {
  for (int i = 0; i < model.metadata_count(); ++i) {
    const auto [name, value] = model.metadata(i);
    if (key == name) return {reinterpret_cast<const char*>(value.data()), value.size()};
  }
  return {};
}

Graph ToGraph(const Model& model) {
  Graph graph;
  std::map<std::pair<const std::byte*, size_t>, ConstantData> shared_data;
  for (int i = 0; i < model.tensor_count(); ++i) {
    const TensorView view = model.tensor(TensorId{i});
    ConstantData& data = shared_data[{view.data.data(), view.data.size()}];
    if (!data && !view.data.empty()) data = MakeData(view.data);
    const std::string source = model.source(view.id);
    graph.AddTensor({.name = view.name,
                     .type = view.type,
                     .shape = view.shape,
                     .quantization = {ToVector(view.quantization.scales),
                                      ToVector(view.quantization.zero_points),
                                      view.quantization.axis, view.quantization.granularity,
                                      view.quantization.block, ToVector(view.quantization.factors)},
                     .kind = view.kind,
                     .data = data,
                     .source = source == view.name ? "" : source,
                     .source_gains = ToVector(model.source_gains(view.id))});
  }
  for (int i = 0; i < model.node_count(); ++i) {
    const ModelNode view = model.node(i);
    Node node{view.name(), &view.op(), ToVector(view.input_ids()), ToVector(view.output_ids())};
    for (int k = 0; k < view.attribute_count(); ++k) node.attributes.Set(view.attribute_at(k));
    graph.nodes.push_back(std::move(node));
  }
  graph.inputs = ToVector(model.inputs());
  graph.outputs = ToVector(model.outputs());
  for (int i = 0; i < model.metadata_count(); ++i) {
    const auto [key, value] = model.metadata(i);
    graph.metadata[key] = {reinterpret_cast<const char*>(value.data()), value.size()};
  }
  DecodeOpenShapes(model, graph);
  return graph;
}

}  // namespace octavo
