#include "graph/compile/open_shapes.h"

#include <algorithm>

#include "runtime/ops/logic.h"
#include "schema/open_shapes_generated.h"
#include "support/error.h"

namespace octavo {

Bytes EncodeOpenShapes(const Graph& graph) {
  if (graph.axes.empty() && std::ranges::count(graph.nodes, &ops::kBranch, &Node::op) == 0)
    return {};
  std::vector<schema::Expression> expressions;
  std::map<uint64_t, int32_t> made;
  const auto encode = [&](const Dim& dim) {
    const auto make = [&](const Expression& expression) {
      expressions.emplace_back(static_cast<schema::Operation>(expression.operation),
                               expression.left, expression.right);
      return static_cast<int32_t>(expressions.size() - 1);
    };
    return dim.Build(make, made);
  };
  std::vector<schema::OpenExtent> extents;
  for (int32_t id = 0; id < std::ssize(graph.tensors); ++id) {
    const Dims& dims = graph.tensors[id].open_shape;
    for (int axis = 0; axis < dims.rank(); ++axis) {
      if (dims[axis].is_open()) extents.emplace_back(id, axis, encode(dims[axis]));
    }
  }
  std::vector<schema::OpenValue> values;
  for (int32_t node = 0; node < std::ssize(graph.nodes); ++node) {
    const Attributes& attributes = graph.nodes[node].attributes;
    for (int i = 0; attributes.is_open() && i < attributes.size(); ++i) {
      const Dims dims = attributes.dims(attributes.at(i).name);
      for (int index = 0; index < dims.rank(); ++index) {
        if (dims[index].is_open()) values.emplace_back(node, i, index, encode(dims[index]));
      }
    }
  }
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<schema::Axis>> axes;
  for (const auto& [name, kind, extent, bound] : graph.axes) {
    axes.push_back(schema::CreateAxisDirect(builder, name.c_str(),
                                            static_cast<schema::AxisKind>(kind), extent, bound));
  }
  builder.Finish(schema::CreateOpenShapesDirect(builder, &axes, &expressions, &extents, &values));
  return AsBytes(std::span<const uint8_t>(builder.GetBufferPointer(), builder.GetSize()));
}

const char* Name(AxisKind kind) {
  constexpr const char* kNames[] = {"batch", "length", "count"};
  return kNames[static_cast<int>(kind)];
}

ModelDims::ModelDims(const Model& model) : model_(model) {
  OpenShapes shapes;
  ThrowIfFailed(OpenShapes::Load(model, shapes));
  for (int i = 0; i < shapes.axis_count(); ++i) {
    const auto [name, kind, extent, bound] = shapes.axis(i);
    axes_.push_back({name, kind, extent, bound});
  }
  // Dim's own functions recurse, so the depth of an expression needs a limit.
  constexpr int kMaxDepth = 2000;
  Ints depths;
  for (const auto [operation, left, right] : shapes.expressions()) {
    const bool is_axis = operation == Expression::Operation::kAxis;
    const bool is_leaf = is_axis || operation == Expression::Operation::kNumber;
    depths.push_back(is_leaf ? 0 : 1 + std::max(depths[left], depths[right]));
    if (depths.back() > kMaxDepth)
      throw Error(ErrorKind::kLimit, "its expressions nest deeper than {}", kMaxDepth);
    expressions_.push_back(is_leaf ? (is_axis ? Dim::Axis(left, axes_[left]) : left)
                                   : Apply(operation, expressions_[left], expressions_[right]));
  }
  for (const auto [id, axis, expression] : shapes.extents())
    open_.try_emplace(id, model.tensor(id).shape).first->second[axis] = expressions_[expression];
}

Dims ModelDims::operator[](TensorId id) const {
  const auto found = open_.find(id);
  return found != open_.end() ? found->second : model_.tensor(id).shape;
}

TensorView ModelDims::View(TensorId id) const {
  uint64_t varying = 0;
  for (size_t i = 0; i < axes_.size(); ++i)
    varying |= axes_[i].kind == AxisKind::kBatch ? 0 : uint64_t{1} << i;
  TensorView tensor = model_.tensor(id);
  const Dims dims = (*this)[id];
  tensor.open_axes = 0;
  for (int axis = 0; axis < dims.rank(); ++axis)
    tensor.open_axes |= (dims[axis].axes() & varying) != 0 ? 1U << axis : 0;
  return tensor;
}

void DecodeOpenShapes(const Model& model, Graph& graph) {
  if (model.open_shapes().empty()) return;
  const ModelDims dims(model);
  OpenShapes shapes;
  ThrowIfFailed(OpenShapes::Load(model, shapes));
  graph.axes = dims.axes();
  for (const OpenExtent& extent : shapes.extents()) {
    Tensor& tensor = graph[extent.tensor];
    const Shape stored = tensor.shape;
    tensor.SetDims(dims[extent.tensor]);
    if (tensor.shape != stored)
      throw Error("tensor '{}' has a shape that its expressions do not give", tensor.name);
  }
  for (const auto [node, attribute, index, expression] : shapes.values()) {
    Attributes& attributes = graph.nodes[node].attributes;
    const char* name = model.node(node).attribute_at(attribute).name;
    Dims values = attributes.dims(name);
    values[index] = dims.expressions()[expression];
    attributes.Set(name, values);
  }
}

}  // namespace octavo
