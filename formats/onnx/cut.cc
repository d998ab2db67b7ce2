#include "formats/onnx/cut.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <set>

#include "formats/onnx/document.h"
#include "graph/edit/cut.h"

namespace octavo::onnx {
namespace {

using ::onnx::GraphProto;
using ::onnx::NodeProto;
using ::onnx::TensorProto;
using ::onnx::ValueInfoProto;
using TensorType = ::onnx::TypeProto::Tensor;

// Its branches and bodies may read any name around them.
void CollectReads(const NodeProto& node, std::vector<std::string>& names) {
  names.insert(names.end(), node.input().begin(), node.input().end());
  for (const ::onnx::AttributeProto& attribute : node.attribute()) {
    for (const NodeProto& inner : attribute.g().node()) CollectReads(inner, names);
    for (const ValueInfoProto& output : attribute.g().output()) names.push_back(output.name());
  }
}

Wiring WiringOf(const GraphProto& graph) {
  Wiring wiring;
  std::map<std::string, int32_t> indices = {{"", -1}};
  const auto define = [&](const std::string& name) {
    const auto [entry, added] = indices.try_emplace(name, wiring.tensors.size());
    if (added) wiring.tensors.push_back(name);
    return entry->second;
  };
  for (const TensorProto& tensor : graph.initializer()) define(tensor.name());
  for (const ValueInfoProto& input : graph.input()) {
    if (!indices.contains(input.name())) wiring.inputs.push_back(define(input.name()));
  }
  for (const NodeProto& node : graph.node()) {
    Wiring::Step& step = wiring.steps.emplace_back(Wiring::Step{node.name(), {}, {}});
    std::vector<std::string> reads;
    CollectReads(node, reads);
    for (const std::string& name : reads) {
      if (indices.contains(name)) step.reads.push_back(indices[name]);
    }
    for (const std::string& name : node.output()) step.writes.push_back(define(name));
  }
  for (const ValueInfoProto& output : graph.output()) {
    if (!output.name().empty()) wiring.outputs.push_back(define(output.name()));
  }
  return wiring;
}

ValueInfoProto Declared(const GraphProto& graph, const std::string& name) {
  for (const auto* list : {&graph.input(), &graph.output(), &graph.value_info()}) {
    const auto found = std::ranges::find(*list, name, &ValueInfoProto::name);
    if (found != list->end()) return *found;
  }
  ValueInfoProto bare;
  bare.set_name(name);
  return bare;
}

void DescribeAsOutputOf(const Graph& before, TensorType& type) {
  const Tensor& tensor = before[before.outputs[0]];
  for (int code = TensorProto::FLOAT; code <= TensorProto::BOOL; ++code) {
    const ElementType own = ElementType::Of(code);
    if (own.exact && own.stored == tensor.type) type.set_elem_type(code);
  }
  ::onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (const Dim& dim : tensor.dims()) {
    dim.is_open() ? shape.add_dim()->set_dim_param(ToString(dim, before.axes))
                  : shape.add_dim()->set_dim_value(dim.value());
  }
}

// The weights of a convolution give its input's rank and channels, and the other axes stay open.
void DescribeAsInputOf(const GraphProto& graph, const NodeProto& layer, TensorType& type) {
  const auto weights = std::ranges::find(graph.initializer(), layer.input(1), &TensorProto::name);
  if (weights == graph.initializer().end() || weights->dims_size() < 2) return;
  const auto attribute = [&](const char* name, int64_t otherwise) {
    const auto found = std::ranges::find(layer.attribute(), name, &::onnx::AttributeProto::name);
    return found == layer.attribute().end() ? otherwise : found->i();
  };
  const auto bounded = [](int64_t value) { return std::clamp<int64_t>(value, 0, INT32_MAX); };
  const bool inputs_last = layer.op_type() == "Conv" || attribute("transB", 0) != 0;
  const int64_t groups = layer.op_type() == "Conv" ? attribute("group", 1) : 1;
  for (int axis = 0; axis < weights->dims_size(); ++axis) type.mutable_shape()->add_dim();
  type.mutable_shape()
      ->mutable_dim(attribute("transA", 0) != 0 ? 0 : 1)
      ->set_dim_value(bounded(weights->dims(inputs_last ? 1 : 0)) * bounded(groups));
}

void DescribeByReaders(const GraphProto& graph, const std::string& name, TensorType& type) {
  static const std::set<std::string> kLayers = {"Conv", "ConvTranspose", "Gemm"};
  static const std::set<std::string> kKeepingShape = {
      "BatchNormalization",    "Clip",      "Dropout", "Elu",  "Gelu",    "HardSwish", "Identity",
      "InstanceNormalization", "LeakyRelu", "PRelu",   "Relu", "Sigmoid", "Softmax",   "Tanh"};
  std::set<std::string> alike = {name};
  for (const NodeProto& node : graph.node()) {
    if (node.input_size() == 0 || node.output_size() == 0 || type.has_shape()) continue;
    if (node.op_type() == "Gather" && node.input_size() > 1 && alike.contains(node.input(1)) &&
        type.elem_type() == TensorProto::UNDEFINED)
      type.set_elem_type(TensorProto::INT64);
    if (!alike.contains(node.input(0))) continue;
    if (kKeepingShape.contains(node.op_type())) alike.insert(node.output(0));
    if (kLayers.contains(node.op_type()) && node.input_size() > 1)
      DescribeAsInputOf(graph, node, type);
  }
  if (type.elem_type() == TensorProto::UNDEFINED) type.set_elem_type(TensorProto::FLOAT);
}

ValueInfoProto NewInput(const GraphProto& graph, const std::string& name, const Cut& cut) {
  ValueInfoProto input = Declared(graph, name);
  if (input.has_type() && !input.type().has_tensor_type()) return input;
  TensorType& type = *input.mutable_type()->mutable_tensor_type();
  if (type.has_shape()) return input;
  const Graph* before = cut.part_before ? cut.part_before(name) : nullptr;
  before != nullptr ? DescribeAsOutputOf(*before, type) : DescribeByReaders(graph, name, type);
  return input;
}

// Keeps the order, and copies nothing.
template <typename List, typename Predicate>
void KeepIf(List& list, const Predicate& keeps) {
  int kept = 0;
  for (int i = 0; i < list.size(); ++i) {
    if (keeps(list.Get(i), i)) list.SwapElements(kept++, i);
  }
  list.DeleteSubrange(kept, list.size() - kept);
}

}  // namespace

Part CutGraph(GraphProto& graph, const Cut& cut) {
  const Wiring wiring = WiringOf(graph);
  Part part = FindPart(wiring, cut);
  google::protobuf::RepeatedPtrField<ValueInfoProto> inputs;
  google::protobuf::RepeatedPtrField<ValueInfoProto> outputs;
  for (const int32_t tensor : part.inputs) {
    const std::string& name = wiring.tensors[tensor];
    const bool is_new = std::ranges::count(wiring.inputs, tensor) == 0;
    *inputs.Add() = is_new ? NewInput(graph, name, cut) : Declared(graph, name);
  }
  std::vector<std::string> reads;
  for (const int32_t tensor : part.outputs)
    *outputs.Add() = Declared(graph, reads.emplace_back(wiring.tensors[tensor]));
  graph.mutable_input()->Swap(&inputs);
  graph.mutable_output()->Swap(&outputs);

  KeepIf(*graph.mutable_node(), [&](const NodeProto& /*node*/, size_t index) {
    return std::ranges::binary_search(part.steps, index);
  });
  for (const NodeProto& node : graph.node()) CollectReads(node, reads);
  const std::set<std::string> read(reads.begin(), reads.end());
  KeepIf(*graph.mutable_initializer(),
         [&](const TensorProto& tensor, size_t /*index*/) { return read.contains(tensor.name()); });
  KeepIf(*graph.mutable_sparse_initializer(), [&](const auto& tensor, size_t /*index*/) {
    return read.contains(tensor.values().name());
  });
  return part;
}

}  // namespace octavo::onnx
