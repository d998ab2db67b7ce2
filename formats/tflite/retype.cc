#include "formats/tflite/retype.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/edit/builder.h"
#include "graph/edit/layer.h"
#include "graph/passes/passes.h"
#include "runtime/ops/all.h"

namespace octavo::tflite {

bool IsUnsigned(const Graph& graph, TensorId id) {
  return id != kNoTensor && graph[id].type == DataType::kUInt8 && !graph[id].quantization.empty();
}

void UseSignedCodes(Graph& graph) {
  std::map<size_t, octavo::Tensor> inputs;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (IsUnsigned(graph, graph.inputs[i])) inputs[i] = graph[graph.inputs[i]];
  }
  passes::PreferSignedCodes(graph);
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  Builder builder(graph, "signed");
  for (const auto& [index, tensor] : inputs) {
    if (IsUnsigned(graph, graph.inputs[index])) continue;
    const TensorId codes = std::exchange(graph.inputs[index], graph.AddTensor(tensor));
    builder.Add(ops::kRequantize, {graph.inputs[index]}, {}, codes);
  }
  std::ranges::move(nodes, std::back_inserter(graph.nodes));
}

bool NarrowIndices(Graph& graph) {
  const auto is_long = [&](TensorId id) {
    return id != kNoTensor && graph[id].type == DataType::kInt64;
  };
  if (std::ranges::any_of(graph.inputs, is_long) || std::ranges::any_of(graph.outputs, is_long))
    return false;
  std::map<TensorId, double> largest;
  for (const Node& node : graph.nodes) {
    if (IsLayer(node)) continue;  // Its bias is no index.
    double sum =
        node.op->family == &ops::kArgExtremeFamily ? graph[node.inputs[0]].shape.elements() : 0;
    for (const TensorId id : node.inputs) {
      if (!is_long(id)) continue;
      if (graph[id].is_constant()) {
        for (const int64_t value : graph[id].values<int64_t>())
          largest[id] = std::max(largest[id], std::abs(static_cast<double>(value)));
      }
      if (!largest.contains(id) || largest[id] > INT32_MAX) return false;
      sum += largest[id];
    }
    const bool bounded = node.op->family == &ops::kArgExtremeFamily || node.op->traits.moves_data ||
                         node.op == &ops::kGather || node.op == &ops::kAdd || node.op == &ops::kSub;
    for (const TensorId id : node.outputs) {
      if (!is_long(id)) continue;
      if (!bounded || sum > INT32_MAX) return false;
      largest[id] = sum;
    }
  }
  for (const auto& [id, bound] : largest) {
    octavo::Tensor& tensor = graph[id];
    tensor.type = DataType::kInt32;
    if (tensor.data)
      tensor.data =
          MakeData(Ints(tensor.values<int64_t>().begin(), tensor.values<int64_t>().end()));
  }
  return !largest.empty();
}

}  // namespace octavo::tflite
