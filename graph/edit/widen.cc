#include "graph/edit/widen.h"

#include "runtime/ops/conversion.h"

namespace octavo {

bool IsOffsetInt16(const Graph& graph, TensorId id) {
  return id != kNoTensor && graph[id].type == DataType::kInt16 && graph.View(id).zero_point() != 0;
}

TensorId Int16Twin(Builder& builder, TensorId id) {
  if (builder.type(id) == DataType::kInt16) return id;
  return builder.Temporary(DataType::kInt16, {builder.graph()[id].quantization.scales, {0}});
}

TensorId AsInt16(Builder& builder, TensorId id) {
  const TensorId twin = Int16Twin(builder, id);
  return twin == id ? id : builder.Add(ops::kRequantize, {id}, {}, twin);
}

TensorId AsInt64(Builder& builder, TensorId bias) {
  Tensor wide = builder.graph()[bias];
  if (wide.type == DataType::kInt64) return bias;
  const std::span narrow = wide.values<int32_t>();
  wide.data = MakeData(std::vector<int64_t>(narrow.begin(), narrow.end()));
  wide.type = DataType::kInt64;
  return builder.graph().AddTensor(std::move(wide));
}

void AppendWithFloatResults(Builder& builder, Node node) {
  const std::vector<TensorId> outputs = node.outputs;
  for (TensorId& id : node.outputs) {
    if (!builder.graph()[id].quantization.empty()) id = builder.Temporary(DataType::kFloat32);
  }
  builder.Append(node);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (node.outputs[i] != outputs[i])
      builder.Add(ops::kQuantize, {node.outputs[i]}, {}, outputs[i]);
  }
}

}  // namespace octavo
