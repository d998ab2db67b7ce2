#include "formats/tflite/tensor_reader.h"

#include <string>
#include <utility>

#include "formats/tflite/sparse.h"
#include "formats/tflite/vocabulary.h"
#include "graph/edit/builder.h"
#include "runtime/arithmetic.h"
#include "runtime/half.h"
#include "support/error.h"

namespace octavo::tflite {
namespace {

DataType ReadType(TensorType type) {
  if (type == TensorType::RESOURCE) return DataType::kInt32;  // A handle; no node reads it.
  for (const auto& [theirs, ours] : kTypes) {
    if (theirs == type) return ours;
  }
  throw Error("element type {} ({}) is not supported", static_cast<int>(type),
              EnumNameTensorType(type));
}

void WidenHalves(octavo::Tensor& tensor) {
  Floats values;
  for (const uint16_t bits : tensor.values<uint16_t>()) values.push_back(HalfToFloat(bits));
  tensor.type = DataType::kFloat32;
  tensor.data = MakeData(values);
}

Quantization ReadQuantization(const QuantizationParameters* stored, const octavo::Tensor& tensor) {
  if (stored == nullptr) return {};
  if (stored->details_type() != 0) throw Error("custom or blockwise quantization is not supported");
  // Converters leave the ranges that they measured on tensors that they then keep in float.
  if (tensor.type == DataType::kFloat32 || tensor.type == DataType::kFloat16 ||
      tensor.type == DataType::kBool) {
    return {};
  }
  Quantization quantization{.scales = ToVector(stored->scale())};
  if (quantization.empty() || quantization.scales == Floats{0}) return {};
  for (const int64_t zero_point : ToVector(stored->zero_point())) {
    quantization.zero_points.push_back(SaturateToInt32(zero_point));
  }
  if (quantization.zero_points.empty()) quantization.zero_points = {0};
  // Old converters gave a depthwise bias the axis of its filter. A vector has only one axis.
  if (quantization.scales.size() > 1 && tensor.shape.rank() > 1) {
    quantization.axis = stored->quantized_dimension();
  }
  return quantization;
}

}  // namespace

TensorReader::TensorReader(Source& source, const SubGraph& subgraph, Graph& graph,
                           Budget::Mark& charged)
    : source_(source),
      subgraph_(subgraph),
      graph_(graph),
      charged_(charged),
      ids_(flatbuffers::VectorLength(subgraph.tensors()), kNoTensor) {}

TensorId TensorReader::Get(int32_t index) {
  if (index < 0 || index >= std::ssize(ids_)) {
    throw Error("it refers to tensor {}, but there are {}", index, ids_.size());
  }
  if (ids_[index] == kNoTensor) {
    ids_[index] = graph_.AddTensor(Read(*subgraph_.tensors()->Get(index), index));
    source_.budget.Charge(graph_, charged_);
  }
  return ids_[index];
}

TensorId TensorReader::GetWritten(int32_t index) {
  const size_t known = graph_.tensors.size();
  const TensorId id = Get(index);
  octavo::Tensor& tensor = graph_[id];
  if (Index(id) < known) throw Error("tensor '{}' is written after it was used", tensor.name);
  tensor.kind = TensorKind::kActivation;
  tensor.data = nullptr;
  return id;
}

Quantization TensorReader::QuantizationOf(int32_t index) {
  Get(index);
  return ReadQuantization(subgraph_.tensors()->Get(index)->quantization(), {"", DataType::kInt16});
}

void TensorReader::Bind(int32_t index, TensorId id) {
  GetWritten(index);
  ids_[index] = id;
}

octavo::Tensor TensorReader::Read(const Tensor& stored, int32_t index) {
  // Names are C strings from here on.
  octavo::Tensor tensor{.name = stored.name() == nullptr ? "" : stored.name()->c_str()};
  if (tensor.name.empty()) tensor.name = fmt::format("tensor_{}", index);
  WithContext("tensor '" + tensor.name + "'", [&] {
    tensor.type = ReadType(stored.type());
    tensor.shape = ToShape(ToVector(stored.shape()));
    tensor.quantization = ReadQuantization(stored.quantization(), tensor);
    tensor.data = ReadBuffer(stored.buffer());
    if (stored.sparsity() != nullptr) {
      source_.budget.Require(ByteSize(tensor.type, tensor.shape));
      tensor.data = Densify(*stored.sparsity(), tensor);
    }
    if (tensor.type == DataType::kFloat16 && tensor.data) WidenHalves(tensor);
  });
  if (stored.is_variable()) {
    tensor.kind = TensorKind::kState;
  } else if (tensor.data) {
    tensor.kind = TensorKind::kConstant;
  }
  return tensor;
}

// Null for an empty buffer.
ConstantData TensorReader::ReadBuffer(uint32_t index) {
  const size_t count = flatbuffers::VectorLength(source_.model.buffers());
  if (index == 0 && count == 0) return nullptr;
  if (index >= count) throw Error("it refers to buffer {}, but there are {}", index, count);
  ConstantData& data = source_.buffers[index];
  if (data) return data;
  const Buffer& buffer = *source_.model.buffers()->Get(index);
  const std::span<const std::byte> file = source_.file;
  std::span<const std::byte> bytes;
  if (buffer.offset() > 1) {  // The data follows the FlatBuffer.
    if (buffer.offset() > file.size() || buffer.size() > file.size() - buffer.offset()) {
      throw Error("its data lies past the end of the file, which is cut short or damaged");
    }
    bytes = file.subspan(buffer.offset(), buffer.size());
  } else if (buffer.data() != nullptr) {
    bytes = std::as_bytes(std::span(buffer.data()->Data(), buffer.data()->size()));
  }
  if (!bytes.empty()) data = BorrowData(source_.owner, bytes);
  return data;
}

}  // namespace octavo::tflite
