#include "runtime/model.h"

#include <algorithm>
#include <cstring>

#include "runtime/plan_check.h"
#include "schema/octavo_generated.h"

namespace octavo {
namespace {

static_assert(FLATBUFFERS_LITTLEENDIAN, "the file is read in place");
static_assert(static_cast<int>(schema::DataType::MAX) + 1 == kDataTypeCount);
static_assert(static_cast<int>(schema::TensorKind::MAX) == static_cast<int>(TensorKind::kState));

constexpr size_t kIdentifierEnd = 8;

template <typename View, typename Stored>
Span<const View> SpanOf(const flatbuffers::Vector<Stored>* vector) {
  static_assert(sizeof(View) == sizeof(Stored));
  if (vector == nullptr) return {};
  return {reinterpret_cast<const View*>(vector->Data()), vector->size()};
}

bool IsAligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kModelAlignment == 0;
}

Status Damaged() { return InvalidModel("the file is cut short or damaged"); }

Status CheckContainer(Span<const std::byte> bytes) {
  if (!IsOctavoFile(bytes)) return InvalidModel("not an Octavo model: it lacks the identifier");
  if (!IsAligned(bytes.data())) {
    return InvalidArgument("the model must be aligned to {} bytes in memory", kModelAlignment);
  }
  // The weights segment may take the file past what a FlatBuffer can address.
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  // An honest table takes at least 4 bytes, so this stops only files that reuse one many times.
  const auto max_tables = static_cast<flatbuffers::uoffset_t>(size / 4);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), size,
                                 /*max_depth=*/8, max_tables);
  if (!verifier.VerifyBuffer<schema::Model>(nullptr)) return Damaged();
  const uint32_t version = schema::GetModel(bytes.data())->version();
  if (version == 0) return InvalidModel("the file has no format version");
  if (version > kFormatVersion) {
    return Unsupported("the file has format version {}, and this Octavo reads up to {}: upgrade it",
                       version, kFormatVersion);
  }
  return {};
}

// What must hold before a TensorView can be made.
Status CheckEncoding(const schema::Tensor& tensor) {
  if (tensor.type() > schema::DataType::MAX) {
    return Unsupported("unknown element type {}", static_cast<int>(tensor.type()));
  }
  if (tensor.kind() > schema::TensorKind::MAX) {
    return Unsupported("unknown kind {}", static_cast<int>(tensor.kind()));
  }
  if (tensor.shape()->size() > kMaxRank) {
    return Unsupported("rank {} exceeds the limit of {}", tensor.shape()->size(), kMaxRank);
  }
  if (tensor.data() != nullptr && !IsAligned(tensor.data()->Data())) {
    return InvalidModel("its data is not aligned to {} bytes", kModelAlignment);
  }
  const schema::Quantization* quantization = tensor.quantization();
  if (quantization == nullptr) return {};
  constexpr auto kLast = kBuildsFineScales ? schema::Granularity::MAX : schema::Granularity::MIN;
  if (quantization->granularity() > kLast) return Unsupported("unknown kind of scales");
  if (kBuildsFineScales && quantization->granularity() == schema::Granularity::Row) return {};
  return quantization->scales()->size() == 0 ? InvalidModel("its quantization has no scale")
                                             : Status();
}

bool IsAlignedWithin(uint64_t offset, size_t total) {
  return offset % kModelAlignment == 0 && offset <= total;
}

Status CheckIds(Span<const TensorId> ids, int32_t lowest, int32_t count) {
  for (const TensorId id : ids) {
    const auto index = static_cast<int32_t>(id);
    if (index < lowest || index >= count) {
      return InvalidModel("it refers to tensor {}, but there are {}", index, count);
    }
  }
  return {};
}

Status CheckEncoding(const schema::Node& node, OperatorList operators, int32_t tensor_count) {
  if (FindOperator(operators, node.op()->c_str()) == nullptr) {
    return Unsupported("operator '{}' is not in this build of Octavo", node.op()->c_str());
  }
  for (const schema::Attribute* attribute : *node.attributes()) {
    const int lists = int{attribute->ints() != nullptr} + int{attribute->floats() != nullptr} +
                      int{attribute->bytes() != nullptr};
    if (lists != 1) {
      return InvalidModel("attribute '{}' has {} lists, expected 1", attribute->name()->c_str(),
                          lists);
    }
  }
  OCTAVO_TRY(CheckIds(SpanOf<TensorId>(node.inputs()), -1, tensor_count));
  return CheckIds(SpanOf<TensorId>(node.outputs()), 0, tensor_count);
}

Status CheckBuilt(const NodeView& node) {
  const uint32_t missing = TypesNeeded(node) & ~kBuiltTypes;
  if (missing == 0) return {};
  return Unsupported("this build of Octavo leaves out {}: see OCTAVO_TYPES",
                     static_cast<DataType>(__builtin_ctzl(missing)));
}

}  // namespace

uint32_t TypesNeeded(const NodeView& node) {
  uint32_t types = 0;
  for (int i = 0; i < node.input_count(); ++i) {
    const TensorView input = node.input(i);
    // Biases and indices are read by kernels for other types.
    const bool plain = input.type == DataType::kInt32 || input.type == DataType::kInt64;
    if (!input.present() || (i > 0 && plain && input.is_constant())) continue;
    types |= 1U << static_cast<int>(input.type);
    if (kBuildsFineScales && input.quantization.granularity != Granularity::kTensorOrAxis)
      types |= kFineScalesBit;
  }
  for (int i = 0; i < node.output_count(); ++i) {
    types |= 1U << static_cast<int>(node.output(i).type);
    if (kBuildsFineScales && node.output(i).quantization.per_row()) types |= kFineScalesBit;
  }
  return types;
}

uint32_t TypesNeeded(const Model& model) {
  uint32_t types = model.open_shapes().empty() ? 0 : kOpenShapesBit;
  for (int i = 0; i < model.node_count(); ++i) types |= TypesNeeded(model.node(i));
  return types;
}

bool IsOctavoFile(Span<const std::byte> bytes) {
  return bytes.size() >= kIdentifierEnd &&
         std::memcmp(&bytes[kIdentifierEnd - 4], schema::ModelIdentifier(), 4) == 0;
}

Status FindOpenShapes(Span<const std::byte> bytes, Span<const std::byte>& found) {
  OCTAVO_TRY(CheckContainer(bytes));
  found = SpanOf<std::byte>(schema::GetModel(bytes.data())->open_shapes());
  return {};
}

Span<const std::byte> FindSegment(Span<const std::byte> bytes) {
  const auto start = static_cast<size_t>(schema::GetModel(bytes.data())->segment_offset());
  return bytes.subspan(CheckContainer(bytes.first(start)).ok() ? start : bytes.size());
}

Model Model::Trusted(const std::byte* file, OperatorList operators, int arena_tensor_count) {
  Model model;
  model.file_ = file;
  model.operators_ = operators.data();
  model.operator_count_ = static_cast<uint32_t>(operators.size());
  model.arena_tensor_count_ = arena_tensor_count;
  return model;
}

Status Model::Load(Span<const std::byte> bytes, OperatorList operators, Model& model) {
  if (!kBuildsLoader) return Unsupported("this build of Octavo runs only plans: see OCTAVO_TYPES");
  OCTAVO_TRY(CheckContainer(bytes));
  Model loaded = Trusted(bytes.data(), operators, 0);
  OCTAVO_TRY(loaded.CheckTensors(bytes.size()));
  OCTAVO_TRY(loaded.CheckReferences());
  for (int i = 0; i < loaded.node_count(); ++i) {
    OCTAVO_TRY(AtNode(CheckNode(loaded.node(i)), loaded, i));
    OCTAVO_TRY(AtNode(CheckBuilt(loaded.node(i)), loaded, i));
  }
  OCTAVO_TRY(CheckMemoryPlan(loaded));
  model = loaded;
  return {};
}

const schema::Model* Model::root() const { return schema::GetModel(file_); }

Status Model::CheckTensors(size_t file_bytes) {
  const uint64_t start = root()->segment_offset();
  if (!IsAlignedWithin(start, file_bytes)) return Damaged();
  for (int i = 0; i < tensor_count(); ++i) {
    const schema::Tensor& stored = *root()->tensors()->Get(i);
    Status status = CheckEncoding(stored);
    const size_t room = file_bytes - static_cast<size_t>(start);
    if (status.ok() && stored.offset() >= 0 && !IsAlignedWithin(stored.offset(), room))
      return Damaged();
    if (status.ok()) {
      const TensorView view = tensor(TensorId{i});
      if (stored.offset() >= 0 && view.data.size() > room - static_cast<size_t>(stored.offset()))
        return Damaged();
      status = CheckTensor(view);
    }
    if (status.ok() && stored.kind() != schema::TensorKind::Constant &&
        arena_tensor_count_++ != i) {
      status = InvalidModel("it is listed after a constant");
    }
    OCTAVO_TRY(status.Within("tensor {} '{}'", {i, stored.name()->c_str()}));
  }
  return {};
}

Status Model::CheckReferences() const {
  if (outputs().empty()) return InvalidModel("the model has no output");
  OCTAVO_TRY(CheckIds(inputs(), 0, tensor_count()).Within("the list of inputs", {}));
  OCTAVO_TRY(CheckIds(outputs(), 0, tensor_count()).Within("the list of outputs", {}));
  for (int i = 0; i < node_count(); ++i) {
    const schema::Node& stored = *root()->nodes()->Get(i);
    OCTAVO_TRY(CheckEncoding(stored, operators(), tensor_count())
                   .Within("node {} '{}'", {i, stored.name()->c_str()}));
  }
  return {};
}

int Model::tensor_count() const { return static_cast<int>(root()->tensors()->size()); }

TensorView Model::StoredTensor(TensorId id) const {
  if (id == kNoTensor) return {};
  const schema::Tensor& stored = *root()->tensors()->Get(Index(id));
  QuantizationView quantization;
  if (const schema::Quantization* parameters = stored.quantization()) {
    quantization = {SpanOf<float>(parameters->scales()), SpanOf<int32_t>(parameters->zero_points()),
                    parameters->axis()};
    if (kBuildsFineScales) {
      quantization.granularity = static_cast<Granularity>(parameters->granularity());
      quantization.block = parameters->block();
      quantization.factors = SpanOf<int8_t>(parameters->factors());
    }
  }
  TensorView view{.id = id,
                  .name = stored.name()->c_str(),
                  .type = static_cast<DataType>(stored.type()),
                  .kind = static_cast<TensorKind>(stored.kind()),
                  .shape = Shape(SpanOf<int32_t>(stored.shape())),
                  .quantization = quantization,
                  .data = SpanOf<std::byte>(stored.data())};
  if (const int64_t offset = stored.offset(); offset >= 0) {
    view.data = {file_ + static_cast<size_t>(root()->segment_offset() + offset),
                 static_cast<size_t>(ByteSize(view.type, view.shape))};
  }
  return view;
}

Placement Model::placement(TensorId id) const {
  const schema::Tensor& stored = *root()->tensors()->Get(Index(id));
  return {stored.arena_offset(), stored.first_use(), stored.last_use()};
}

const char* Model::source(TensorId id) const {
  const schema::Tensor& stored = *root()->tensors()->Get(Index(id));
  return (stored.source() != nullptr ? stored.source() : stored.name())->c_str();
}

Span<const float> Model::source_gains(TensorId id) const {
  return SpanOf<float>(root()->tensors()->Get(Index(id))->source_gains());
}

int Model::node_count() const { return static_cast<int>(root()->nodes()->size()); }

ModelNode Model::node(int index) const {
  if (kBuildsOpenShapes && decoded_ != nullptr) return {*this, decoded_->nodes[index]};
  const schema::Node* stored = root()->nodes()->Get(index);
  return {*this, stored, FindOperator(operators(), stored->op()->c_str())};
}

Span<const TensorId> Model::inputs() const { return SpanOf<TensorId>(root()->inputs()); }
Span<const TensorId> Model::outputs() const { return SpanOf<TensorId>(root()->outputs()); }
size_t Model::arena_bytes() const { return root()->arena_bytes(); }
Span<const std::byte> Model::open_shapes() const {
  return SpanOf<std::byte>(root()->open_shapes());
}

int Model::metadata_count() const {
  return root()->metadata() == nullptr ? 0 : static_cast<int>(root()->metadata()->size());
}

Model::Metadata Model::metadata(int index) const {
  const schema::Metadata& stored = *root()->metadata()->Get(index);
  return {stored.key()->c_str(), SpanOf<std::byte>(stored.value())};
}

const char* ModelNode::name() const { return node_->name()->c_str(); }
Span<const TensorId> ModelNode::input_ids() const {
  return is_decoded() ? decoded_->inputs : SpanOf<TensorId>(node_->inputs());
}
Span<const TensorId> ModelNode::output_ids() const {
  return is_decoded() ? decoded_->outputs : SpanOf<TensorId>(node_->outputs());
}

TensorView ModelNode::input(int index) const {
  return index >= 0 && index < input_count() ? model_.tensor(input_ids()[index]) : TensorView();
}

TensorView ModelNode::output(int index) const { return model_.tensor(output_ids()[index]); }

int ModelNode::attribute_count() const { return static_cast<int>(node_->attributes()->size()); }

AttributeView ModelNode::attribute_at(int index) const {
  if (is_decoded()) return decoded_->attributes[index];
  const schema::Attribute& stored = *node_->attributes()->Get(index);
  AttributeType type = AttributeType::kInts;
  if (stored.floats() != nullptr) type = AttributeType::kFloats;
  if (stored.bytes() != nullptr) type = AttributeType::kBytes;
  return {stored.name()->c_str(), type, SpanOf<int32_t>(stored.ints()),
          SpanOf<float>(stored.floats()), SpanOf<std::byte>(stored.bytes())};
}

Status AtNode(const Status& status, const Model& model, int index) {
  if (status.ok()) return {};
  const ModelNode node = model.node(index);
  return status.Within("node {} '{}' ({})", {index, node.name(), node.op().name});
}

}  // namespace octavo
