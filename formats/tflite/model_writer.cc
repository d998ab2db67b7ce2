#include "formats/tflite/model_writer.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <tuple>

#include "formats/tflite/archive.h"
#include "formats/tflite/metadata.h"
#include "formats/tflite/micro.h"
#include "formats/tflite/versions.h"
#include "formats/tflite/vocabulary.h"
#include "graph/ir/values.h"
#include "support/error.h"
#include "support/text.h"

namespace octavo::tflite {
namespace {

template <typename T>
using Offset = flatbuffers::Offset<T>;

struct ByContents {
  bool operator()(const ConstantData& a, const ConstantData& b) const {
    if (a->size() != b->size() || a->empty()) return a->size() < b->size();
    return std::memcmp(a->data(), b->data(), a->size()) < 0;
  }
};

// Equal constants and scales are stored once, as unrolled steps have many of them.
class Encoder {
 public:
  Encoder(const Graph& graph, const std::map<TensorId, TensorId>& handles) : graph_(graph) {
    for (const auto& [state, handle] : handles) resources_.push_back(handle);
    buffers_.push_back(CreateBuffer(builder_));  // By convention the first is empty.
  }

  void AddSubgraph(const std::vector<TensorId>& inputs, const std::vector<TensorId>& outputs,
                   const std::vector<OperatorRecord>& records) {
    indices_ = {{kNoTensor, -1}};
    tensors_.clear();
    const Ints input_indices = Indices(inputs);
    std::vector<Offset<Operator>> operators;
    for (const OperatorRecord& record : records) operators.push_back(Encode(record));
    const Ints output_indices = Indices(outputs);
    if (subgraphs_.empty()) AddSignature(input_indices, output_indices);
    subgraphs_.push_back(
        CreateSubGraphDirect(builder_, &tensors_, &input_indices, &output_indices, &operators));
  }

  Bytes Finish() {
    std::vector<Offset<OperatorCode>> codes;
    for (const BuiltinOperator code : codes_) {
      const auto old_code =
          static_cast<int8_t>(std::min(code, BuiltinOperator::PLACEHOLDER_FOR_GREATER_OP_CODES));
      codes.push_back(CreateOperatorCodeDirect(
          builder_, old_code, code == BuiltinOperator::CUSTOM ? kDetectionCode : nullptr,
          versions_[code], code));
    }
    std::vector<Offset<Metadata>> metadata;
    const ExportedMetadata notes = MetadataToExport(graph_);
    for (const auto& [key, value] : notes.entries) {
      const uint32_t buffer = BufferOf(MakeData(std::as_bytes(std::span(value))));
      metadata.push_back(CreateMetadataDirect(builder_, key.c_str(), buffer));
    }
    const std::string description = std::string(kProducer) + OCTAVO_VERSION;
    FinishModelBuffer(builder_,
                      CreateModelDirect(builder_, kSchemaVersion, &codes, &subgraphs_,
                                        description.c_str(), &buffers_, &metadata, &signatures_));
    Bytes file = AsBytes<uint8_t>({builder_.GetBufferPointer(), builder_.GetSize()});
    AttachArchive(notes.archive, file);
    return file;
  }

 private:
  Ints Indices(const std::vector<TensorId>& ids) {
    Ints indices;
    for (const TensorId id : ids) {
      const auto [entry, added] = indices_.try_emplace(id, static_cast<int32_t>(tensors_.size()));
      if (added) tensors_.push_back(Encode(id));
      indices.push_back(entry->second);
    }
    return indices;
  }

  uint32_t BufferOf(const ConstantData& constant) {
    const std::span data = *constant;
    const auto [entry, added] =
        buffer_indices_.try_emplace(constant, static_cast<uint32_t>(buffers_.size()));
    if (!added) return entry->second;
    if (builder_.GetSize() + data.size() > FLATBUFFERS_MAX_BUFFER_SIZE - (64 << 20))
      throw Error("the model exceeds 2 GiB");
    builder_.ForceVectorAlignment(data.size(), 1, 16);
    buffers_.push_back(CreateBuffer(
        builder_,
        builder_.CreateVector(reinterpret_cast<const uint8_t*>(data.data()), data.size())));
    return entry->second;
  }

  Offset<QuantizationParameters> ParametersOf(TensorId id) {
    const QuantizationView quantization = graph_.View(id).quantization;
    if (quantization.empty()) return {};
    const Floats& scales = graph_[id].quantization.scales;
    std::vector<int64_t> zero_points;
    for (size_t i = 0; i < scales.size(); ++i) zero_points.push_back(quantization.zero_point(i));
    Offset<QuantizationParameters>& stored = parameters_[{scales, zero_points, quantization.axis}];
    if (stored.IsNull())
      stored =
          CreateQuantizationParametersDirect(builder_, &scales, &zero_points, 0, quantization.axis);
    return stored;
  }

  Offset<Tensor> Encode(TensorId id) {
    const octavo::Tensor& tensor = graph_[id];
    const Offset<QuantizationParameters> parameters = ParametersOf(id);
    const TensorType type =
        std::ranges::count(resources_, id) > 0 ? TensorType::RESOURCE : TypeOf(tensor.type);
    const uint32_t buffer = tensor.is_constant() ? BufferOf(tensor.data) : 0;
    const Ints shape = ToInts(tensor.shape);
    Ints signature;
    for (const Dim& dim : tensor.open_shape) signature.push_back(dim.is_open() ? -1 : dim.fixed());
    return CreateTensorDirect(builder_, &shape, type, buffer, tensor.name.c_str(), parameters,
                              tensor.kind == TensorKind::kState, {},
                              tensor.is_open() ? &signature : nullptr);
  }

  // Gives the index of the code, whose version is then at least this one.
  uint32_t List(BuiltinOperator code, int32_t version = 1) {
    if (std::ranges::count(codes_, code) == 0) codes_.push_back(code);
    versions_[code] = std::max(versions_[code], version);
    return std::ranges::find(codes_, code) - codes_.begin();
  }

  Offset<Operator> Encode(const OperatorRecord& record) {
    const Ints inputs = Indices(record.inputs);
    const Ints outputs = Indices(record.outputs);
    const Ints intermediates = Indices(record.intermediates);
    const auto [type, options] =
        record.options ? record.options(builder_) : std::pair(BuiltinOptions::NONE, Offset<void>());
    const auto encoded =
        CreateOperatorDirect(builder_, List(record.code), &inputs, &outputs, type, options,
                             record.custom_options.empty() ? nullptr : &record.custom_options,
                             intermediates.empty() ? nullptr : &intermediates);
    List(record.code,
         VersionOf(graph_, record, *flatbuffers::GetTemporaryPointer(builder_, encoded)));
    if (NeedsGate(graph_, record)) List(kGateCode, kGateVersion);
    return encoded;
  }

  // The source's key and names, or else TensorFlow's usual key and the tensors' own names.
  void AddSignature(const Ints& inputs, const Ints& outputs) {
    const auto stored = graph_.metadata.find(kSignatureKey);
    std::vector<std::string_view> names;
    if (stored != graph_.metadata.end()) names = Split(stored->second, '\0');
    if (names.size() != inputs.size() + outputs.size() + 2) {
      names.assign(1 + inputs.size() + outputs.size(), "");
      names[0] = "serving_default";
    }
    size_t next = 1;
    const auto name_all = [&](const std::vector<TensorId>& ids, const Ints& indices) {
      std::vector<Offset<TensorMap>> map;
      std::set<std::string> taken;
      for (size_t i = 0; i < ids.size(); ++i, ++next) {
        std::string name(names[next].empty() ? graph_[ids[i]].name : names[next]);
        while (!taken.insert(name).second) name += fmt::format("_{}", i);
        map.push_back(CreateTensorMapDirect(builder_, name.c_str(), indices[i]));
      }
      return map;
    };
    const auto input_map = name_all(graph_.inputs, inputs);
    const auto output_map = name_all(graph_.outputs, outputs);
    signatures_.push_back(
        CreateSignatureDefDirect(builder_, &input_map, &output_map, std::string(names[0]).c_str()));
  }

  const Graph& graph_;
  std::vector<TensorId> resources_;
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<BuiltinOperator> codes_;
  std::map<BuiltinOperator, int32_t> versions_;
  std::vector<Offset<Buffer>> buffers_;
  std::map<ConstantData, uint32_t, ByContents> buffer_indices_;
  std::map<std::tuple<Floats, std::vector<int64_t>, int32_t>, Offset<QuantizationParameters>>
      parameters_;
  std::vector<Offset<SubGraph>> subgraphs_;
  std::vector<Offset<SignatureDef>> signatures_;
  std::vector<Offset<Tensor>> tensors_;  // Of the subgraph at hand.
  std::map<TensorId, int32_t> indices_;
};

}  // namespace

bool ModelWriter::Has(BuiltinOperator code, DataType type) const {
  return !is_for_micro() || MicroHas(code, type);
}

TensorId ModelWriter::Write(OperatorRecord record) {
  if (is_for_micro()) CheckForMicro(graph(), record);
  const OperatorRecord& added = operators_.emplace_back(std::move(record));
  return added.outputs.empty() ? kNoTensor : added.outputs[0];
}

TensorId ModelWriter::Like(TensorId id, const Dims& shape) {
  const TensorId made = TemporaryLike(id);
  graph()[made].SetDims(shape);
  return made;
}

TensorId ModelWriter::Unquantized(DataType type, const Dims& shape) {
  const TensorId made = Temporary(type);
  graph()[made].SetDims(shape);
  return made;
}

// As a vector of one int32. Its operands are the ids of earlier ones.
TensorId ModelWriter::WriteExpression(const Expression& expression) {
  using enum Expression::Operation;
  const auto [operation, left, right] = expression;
  if (operation == kNumber) return Vector({left});
  const TensorId result = Unquantized(DataType::kInt32, {1});
  if (operation != kAxis) {
    const std::vector operands = {TensorId{left}, TensorId{right}};
    if (operation == kAdd || operation == kMultiply) {
      return Write(
          operation == kAdd ? BuiltinOperator::ADD : BuiltinOperator::MUL, operands, result,
          operation == kAdd ? MakeOptions(CreateAddOptions, ActivationFunctionType::NONE, true)
                            : MakeOptions(CreateMulOptions, ActivationFunctionType::NONE));
    }
    if (operation == kFloorDivide) return Write(BuiltinOperator::FLOOR_DIV, operands, result);
    return Write(operation == kMinimum ? BuiltinOperator::MINIMUM : BuiltinOperator::MAXIMUM,
                 operands, result);
  }
  for (const TensorId input : graph().inputs) {
    const Dims shape = dims(input);
    const auto axis = std::ranges::find(shape, left, &Dim::AsAxis) - shape.begin();
    if (axis == shape.rank()) continue;
    const TensorId all =
        Write(BuiltinOperator::SHAPE, {input}, Unquantized(DataType::kInt32, {shape.rank()}),
              MakeOptions(CreateShapeOptions, TensorType::INT32));
    // Unlike a SLICE, this is worked out as tensors are allocated, so delegates see fixed shapes.
    return Write(BuiltinOperator::STRIDED_SLICE,
                 {all, Vector({axis}), Vector({axis + 1}), Vector({1})}, result,
                 MakeOptions(CreateStridedSliceOptions, 0, 0, 0, 0, 0, false));
  }
  throw Error("axis '{}' is that of no input", graph().axes[left].name);
}

TensorId ModelWriter::Table(const Shape& shape, const Dims& values) {
  if (!values.is_open()) return Constant(DataType::kInt32, shape, MakeData(values.values()));
  std::vector<TensorId> parts;
  for (const Dim& value : values) {
    const auto make = [&](const Expression& own) {
      return static_cast<int32_t>(WriteExpression(own));
    };
    parts.push_back(TensorId{value.Build(make, made_)});
  }
  const TensorId vector =
      parts.size() == 1
          ? parts[0]
          : Write(BuiltinOperator::CONCATENATION, parts,
                  Unquantized(DataType::kInt32, {values.rank()}),
                  MakeOptions(CreateConcatenationOptions, 0, ActivationFunctionType::NONE));
  return shape.rank() == 1 ? vector : WriteReshape(vector, Unquantized(DataType::kInt32, shape));
}

// A lone open extent needs no arithmetic.
TensorId ModelWriter::WriteReshape(TensorId input, TensorId output) {
  Dims shape = dims(output);
  if (std::ranges::count_if(shape, &Dim::is_open) == 1)
    *std::ranges::find_if(shape, &Dim::is_open) = -1;
  return Write(BuiltinOperator::RESHAPE, {input, Vector(shape)}, output);
}

TensorId ModelWriter::Handle(TensorId state) {
  if (handles_.contains(state)) return handles_[state];
  const TensorId handle = handles_[state] = Temporary(DataType::kInt32);
  const auto create = [](flatbuffers::FlatBufferBuilder& builder, const std::string& name) {
    return CreateVarHandleOptionsDirect(builder, "", name.c_str());
  };
  const OperatorRecord open{
      BuiltinOperator::VAR_HANDLE, {}, {handle}, MakeOptions(create, graph()[state].name)};
  const TensorId first =
      ConstantLike(state, shape(state), std::vector<double>(shape(state).elements()));
  if (graph()[state].data) graph()[first].data = graph()[state].data;
  initializers_.insert(initializers_.end(),
                       {open, {BuiltinOperator::ASSIGN_VARIABLE, {handle, first}, {}}});
  return Write(open);
}

Bytes ModelWriter::Finish() {
  if (!initializers_.empty())
    operators_.insert(operators_.begin(),
                      {BuiltinOperator::CALL_ONCE, {}, {}, MakeOptions(CreateCallOnceOptions, 1)});
  Encoder encoder(graph(), handles_);
  encoder.AddSubgraph(graph().inputs, graph().outputs, operators_);
  if (!initializers_.empty()) encoder.AddSubgraph({}, {}, initializers_);
  return encoder.Finish();
}

}  // namespace octavo::tflite
