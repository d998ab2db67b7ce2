// Encodes a program with ONNX's protobuf classes.

#include <onnx/onnx_pb.h>

#include <set>
#include <utility>

#include "formats/onnx/export.h"
#include "formats/onnx/export_program.h"
#include "support/error.h"

namespace octavo {
namespace {

constexpr char kProducer[] = "Octavo";

}  // namespace

namespace onnx_export {
namespace {

using ::onnx::AttributeProto;
using ::onnx::TensorProto;

int32_t CodeOf(DataType type) {
  constexpr int32_t kInt4 = 22;  // It is newer than the protobuf classes.
  switch (type) {
    case DataType::kFloat32: return TensorProto::FLOAT;
    case DataType::kInt8: return TensorProto::INT8;
    case DataType::kUInt8: return TensorProto::UINT8;
    case DataType::kInt16: return TensorProto::INT16;
    case DataType::kInt32: return TensorProto::INT32;
    case DataType::kInt64: return TensorProto::INT64;
    case DataType::kBool: return TensorProto::BOOL;
    case DataType::kInt4: return kInt4;
    case DataType::kFloat16: return TensorProto::FLOAT16;
  }
  return TensorProto::UNDEFINED;
}

// Gives each name as it is the first time, and with a number after that.
class UniqueNames {
 public:
  std::string Claim(const std::string& wanted) {
    std::string name = wanted;
    while (!taken_.insert(name).second) name = fmt::format("{}_{}", wanted, ++repeats_[wanted]);
    return name;
  }

 private:
  std::set<std::string> taken_ = {""};
  std::map<std::string, int> repeats_;
};

struct OptionWriter {
  void operator()(int number) const {
    attribute.set_type(AttributeProto::INT);
    attribute.set_i(number);
  }
  void operator()(float number) const {
    attribute.set_type(AttributeProto::FLOAT);
    attribute.set_f(number);
  }
  void operator()(const std::string& text) const {
    attribute.set_type(AttributeProto::STRING);
    attribute.set_s(text);
  }
  void operator()(const Ints& numbers) const {
    attribute.set_type(AttributeProto::INTS);
    attribute.mutable_ints()->Add(numbers.begin(), numbers.end());
  }
  void operator()(DataType type) const { (*this)(CodeOf(type)); }

  AttributeProto& attribute;
};

class Encoder {
 public:
  Encoder(Program& program, ::onnx::GraphProto& graph) : program_(program), graph_(graph) {}

  // Inputs and outputs come first, so that they keep their names.
  void Run() {
    for (const Value input : program_.inputs) WritePort(input, *graph_.add_input());
    for (const Value output : program_.body.outputs) WritePort(output, *graph_.add_output());
    graph_.set_name("main");
    WriteOperations(program_.body, graph_);
  }

 private:
  // The first mention of a constant also writes it.
  std::string Mention(Value value) {
    if (value == kNoValue) return "";
    Tensor& tensor = program_[value];
    if (!mentioned_.insert(value).second) return tensor.name;
    tensor.name = value_names_.Claim(tensor.name);
    if (const ConstantData data = std::exchange(tensor.data, nullptr)) {
      TensorProto& stored = *graph_.add_initializer();
      stored.set_name(tensor.name);
      stored.set_data_type(CodeOf(tensor.type));
      stored.mutable_dims()->Add(tensor.shape.begin(), tensor.shape.end());
      std::string& bytes = *stored.mutable_raw_data();
      bytes.assign(reinterpret_cast<const char*>(data->data()), data->size());
      if (tensor.type == DataType::kBool) {
        for (char& byte : bytes) byte = byte != 0 ? 1 : 0;
      }
    }
    return tensor.name;
  }

  void WritePort(Value value, ::onnx::ValueInfoProto& port) {
    port.set_name(Mention(value));
    auto& type = *port.mutable_type()->mutable_tensor_type();
    type.set_elem_type(CodeOf(program_[value].type));
    auto& shape = *type.mutable_shape();
    for (const Dim& dim : program_[value].dims()) {
      auto& stored = *shape.add_dim();
      if (!dim.is_open()) stored.set_dim_value(dim.value());
      if (dim.AsAxis() >= 0) stored.set_dim_param(program_.axes[dim.AsAxis()].name);
    }
  }

  void WriteOperations(const Body& body, ::onnx::GraphProto& graph) {
    for (const Operation& operation : body.operations) {
      ::onnx::NodeProto& node = *graph.add_node();
      node.set_name(node_names_.Claim(operation.name));
      node.set_op_type(operation.type);
      for (const Value input : operation.inputs) node.add_input(Mention(input));
      for (const Value output : operation.outputs) node.add_output(Mention(output));
      for (const auto& [name, option] : operation.options) {
        AttributeProto& attribute = *node.add_attribute();
        attribute.set_name(name);
        std::visit(OptionWriter{attribute}, option);
      }
      for (size_t side = 0; side < operation.branches.size(); ++side) {
        AttributeProto& attribute = *node.add_attribute();
        attribute.set_name(side == 0 ? "then_branch" : "else_branch");
        attribute.set_type(AttributeProto::GRAPH);
        ::onnx::GraphProto& branch = *attribute.mutable_g();
        branch.set_name(node.name() + "/" + attribute.name());
        WriteOperations(operation.branches[side], branch);
        for (const Value output : operation.branches[side].outputs)
          branch.add_output()->set_name(Mention(output));
      }
    }
  }

  Program& program_;
  ::onnx::GraphProto& graph_;
  std::set<Value> mentioned_;
  UniqueNames value_names_;
  UniqueNames node_names_;
};

}  // namespace

Bytes Encode(Program program) {
  ::onnx::ModelProto model;
  model.set_ir_version(program.opset >= 21 ? 10 : 8);
  model.set_producer_name(kProducer);
  model.set_producer_version(OCTAVO_VERSION);
  model.add_opset_import()->set_version(program.opset);
  for (const auto& [key, text] : program.metadata) {
    auto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(text);
  }
  Encoder(program, *model.mutable_graph()).Run();
  const size_t size = model.ByteSizeLong();
  if (size > INT32_MAX)
    throw Error(ErrorKind::kLimit, "the model's {} bytes exceed an .onnx file's 2 GiB", size);
  Bytes file(size);
  model.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(file.data()));
  return file;
}

}  // namespace onnx_export

bool IsExportedOnnx(std::span<const std::byte> bytes) {
  ::onnx::ModelProto model;
  return bytes.size() <= INT32_MAX &&
         model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) &&
         model.producer_name() == kProducer;
}

}  // namespace octavo
