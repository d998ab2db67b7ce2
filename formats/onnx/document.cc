#include "formats/onnx/document.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <fstream>
#include <set>

#include "formats/onnx/cut.h"
#include "graph/edit/builder.h"
#include "graph/ir/check.h"
#include "runtime/half.h"
#include "support/error.h"

namespace octavo::onnx {
namespace {

namespace fs = std::filesystem;
using ::onnx::AttributeProto;
using ::onnx::TensorProto;

// These are newer than the protobuf classes, which pass type codes on as plain numbers.
constexpr int kUInt4 = 21;
constexpr int kInt4 = 22;

int StoredBits(int code) {
  switch (code) {
    case kUInt4:
    case kInt4: return 4;
    case TensorProto::BFLOAT16:
    case TensorProto::FLOAT16:
    case TensorProto::UINT16: return 16;
    case TensorProto::DOUBLE: return 64;
    default: return ElementBits(*ElementType::Of(code).stored);
  }
}

uint64_t ParseSize(const std::string& key, const std::string& text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size()) return value;
  throw Error("its external data has {} '{}', expected a number", key, text);
}

// Links are followed first, so that none leads out of the folder.
fs::path Locate(const fs::path& folder, const std::string& location) {
  std::error_code error;
  const fs::path root = fs::canonical(folder.empty() ? "." : folder, error);
  const fs::path path = error ? fs::path() : fs::weakly_canonical(root / location, error);
  if (error) throw Error("cannot find external data '{}': {}", location, error.message());
  if (fs::path(location).is_absolute() || location.find('\0') != std::string::npos ||
      std::mismatch(root.begin(), root.end(), path.begin(), path.end()).first != root.end()) {
    throw Error("its external data '{}' is outside the model's folder", location);
  }
  if (!fs::is_regular_file(path, error)) {
    throw Error("its external data '{}' is not a file in the model's folder", location);
  }
  return path;
}

Bytes ReadExternal(const TensorProto& proto, const ExternalData& external, size_t size) {
  std::string location;
  uint64_t offset = 0;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = ParseSize(entry.key(), entry.value());
    if (entry.key() == "length" && ParseSize(entry.key(), entry.value()) != size) {
      throw Error("its external data has {} bytes, expected {}", entry.value(), size);
    }
  }
  if (!external.folder)
    throw Error("it has external data '{}', so it must be loaded from its path", location);
  const fs::path path = Locate(*external.folder, location);
  if (external.on_file) external.on_file(path);
  std::error_code error;
  const uint64_t available = fs::file_size(path, error);
  if (error || offset > available || size > available - offset) {
    throw Error("external data '{}' lacks the {} bytes at offset {}", location, size, offset);
  }
  Bytes bytes(size);
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(reinterpret_cast<char*>(bytes.data()), static_cast<std::streamsize>(size));
  if (!file) throw Error("cannot read external data '{}'", location);
  return bytes;
}

// Values that are listed by field, laid out as raw data would be.
Bytes ReadListed(const TensorProto& proto) {
  const auto whole = [](const auto& field) {
    return AsBytes(std::span(field.data(), static_cast<size_t>(field.size())));
  };
  if (proto.data_type() == TensorProto::FLOAT) return whole(proto.float_data());
  if (proto.data_type() == TensorProto::DOUBLE) return whole(proto.double_data());
  if (proto.data_type() == TensorProto::INT64) return whole(proto.int64_data());
  Bytes bytes;
  for (const int32_t value : proto.int32_data()) {
    for (int bit = 0; bit < StoredBits(proto.data_type()); bit += 8) {
      bytes.push_back(static_cast<std::byte>(value >> bit));
    }
  }
  return bytes;
}

template <typename From, typename Function>
ConstantData Widen(const Bytes& bytes, size_t count, const Function& convert) {
  std::vector<decltype(convert(nullptr, 0))> values(count);
  for (size_t i = 0; i < count; ++i)
    values[i] = convert(reinterpret_cast<const From*>(bytes.data()), i);
  return MakeData(values);
}

ConstantData ToStoredType(int code, Bytes bytes, size_t count) {
  switch (code) {
    case TensorProto::DOUBLE:
      return Widen<double>(
          bytes, count, [](const double* data, size_t i) { return static_cast<float>(data[i]); });
    case TensorProto::FLOAT16:
      return Widen<uint16_t>(bytes, count,
                             [](const uint16_t* data, size_t i) { return HalfToFloat(data[i]); });
    case TensorProto::BFLOAT16:
      return Widen<uint16_t>(bytes, count, [](const uint16_t* data, size_t i) {
        return std::bit_cast<float>(uint32_t{data[i]} << 16);
      });
    case TensorProto::UINT16:
      return Widen<uint16_t>(bytes, count,
                             [](const uint16_t* data, size_t i) { return int32_t{data[i]}; });
    case kInt4:
      return Widen<PackedInt4>(
          bytes, count, [](const PackedInt4* data, size_t i) { return LoadElement(data, i); });
    case kUInt4:
      return Widen<PackedInt4>(bytes, count, [](const PackedInt4* data, size_t i) {
        return static_cast<uint8_t>(LoadElement(data, i) & 15);
      });
    default: return MakeData(std::move(bytes));
  }
}

StoredTensor TakeTensor(TensorProto& proto, const ExternalData& external) {
  return WithContext(fmt::format("tensor '{}'", proto.name()), [&] {
    const ElementType type = ElementType::Of(proto.data_type());
    if (!type.stored) throw Error("type {} is not supported", type.name);
    Ints extents;
    for (const int64_t extent : proto.dims()) {
      if (extent < 0 || extent > INT32_MAX) throw Error("it has an extent of {}", extent);
      extents.push_back(static_cast<int32_t>(extent));
    }
    const Shape shape = ToShape(extents);
    if (ByteSize(*type.stored, shape) > kMaxTensorBytes) {
      throw Error("shape {} exceeds the limit of 2 GiB", ToString(shape));
    }
    const size_t size = (shape.elements() * StoredBits(proto.data_type()) + 7) / 8;
    Bytes bytes;
    if (proto.data_location() == TensorProto::EXTERNAL) {
      bytes = ReadExternal(proto, external, size);
    } else if (proto.has_raw_data()) {
      // Each is freed once it is copied, so that the weights are never held twice.
      const std::unique_ptr<std::string> raw(proto.release_raw_data());
      bytes = AsBytes(std::span<const char>(*raw));
    } else {
      bytes = ReadListed(proto);
    }
    if (bytes.size() != size)
      throw Error("it has {} bytes of data, expected {}", bytes.size(), size);
    return StoredTensor{{proto.name(),
                         *type.stored,
                         shape,
                         {},
                         TensorKind::kConstant,
                         ToStoredType(proto.data_type(), std::move(bytes), shape.elements())},
                        type};
  });
}

Port ReadPort(const ::onnx::ValueInfoProto& proto) {
  Port port{proto.name(), {}, {}};
  if (!proto.has_type()) return port;
  if (!proto.type().has_tensor_type()) {
    port.type = ElementType{"sequence, map or optional", {}};
    return port;
  }
  const auto& tensor = proto.type().tensor_type();
  if (tensor.elem_type() != TensorProto::UNDEFINED) port.type = ElementType::Of(tensor.elem_type());
  if (!tensor.has_shape()) return port;
  port.dimensions.emplace();
  for (const auto& dimension : tensor.shape().dim()) {
    port.dimensions->push_back(
        {dimension.has_dim_value() ? dimension.dim_value() : -1, dimension.dim_param()});
  }
  return port;
}

// Any number of tensors may name the same bytes of a file, and each gets a copy.
double ExternalBytes(const TensorProto& proto) {
  if (proto.data_location() != TensorProto::EXTERNAL || !ElementType::Of(proto.data_type()).stored)
    return 0;
  double bytes = StoredBits(proto.data_type()) / 8.0;
  for (const int64_t extent : proto.dims())
    bytes = std::min(bytes * std::abs(static_cast<double>(extent)), 0x1p60);
  return bytes;
}

double ExternalBytes(const ::onnx::GraphProto& proto) {
  double bytes = 0;
  for (const TensorProto& tensor : proto.initializer()) bytes += ExternalBytes(tensor);
  for (const ::onnx::NodeProto& node : proto.node()) {
    for (const AttributeProto& attribute : node.attribute())
      bytes += ExternalBytes(attribute.t()) + ExternalBytes(attribute.g());
  }
  return bytes;
}

StoredGraph TakeGraph(::onnx::GraphProto& proto, const ExternalData& external);

Attribute TakeAttribute(AttributeProto& proto, const ExternalData& external) {
  switch (proto.type()) {
    case AttributeProto::INT: return std::vector<int64_t>{proto.i()};
    case AttributeProto::INTS:
      return std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
    case AttributeProto::FLOAT: return Floats{proto.f()};
    case AttributeProto::FLOATS: return Floats(proto.floats().begin(), proto.floats().end());
    case AttributeProto::STRING: return std::vector<std::string>{proto.s()};
    case AttributeProto::STRINGS:
      return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
    case AttributeProto::TENSOR: return TakeTensor(*proto.mutable_t(), external);
    case AttributeProto::GRAPH:
      return std::make_shared<StoredGraph>(TakeGraph(*proto.mutable_g(), external));
    default: return {};
  }
}

bool IsOwnDomain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

StoredGraph TakeGraph(::onnx::GraphProto& proto, const ExternalData& external) {
  if (proto.sparse_initializer_size() > 0) throw Error("sparse initializers are not supported");
  if (proto.node_size() > kMaxNodes)
    throw Error("the model exceeds the limit of {} nodes", kMaxNodes);
  StoredGraph graph;
  std::set<std::string> initialized;
  for (TensorProto& tensor : *proto.mutable_initializer()) {
    graph.initializers.push_back(TakeTensor(tensor, external));
    initialized.insert(tensor.name());
  }
  for (const auto& input : proto.input()) {
    if (!initialized.contains(input.name())) graph.inputs.push_back(ReadPort(input));
  }
  for (const auto& output : proto.output()) graph.outputs.push_back(ReadPort(output));
  for (::onnx::NodeProto& stored : *proto.mutable_node()) {
    StoredNode& node = graph.nodes.emplace_back();
    node.op =
        IsOwnDomain(stored.domain()) ? stored.op_type() : stored.domain() + "." + stored.op_type();
    node.inputs.assign(stored.input().begin(), stored.input().end());
    node.outputs.assign(stored.output().begin(), stored.output().end());
    node.name = stored.name();
    for (const std::string& output : node.outputs) {
      if (node.name.empty()) node.name = output;
    }
    WithContext(fmt::format("node '{}' ({})", node.name, node.op), [&] {
      for (AttributeProto& attribute : *stored.mutable_attribute()) {
        node.attributes[attribute.name()] = TakeAttribute(attribute, external);
      }
    });
  }
  return graph;
}

}  // namespace

ElementType ElementType::Of(int64_t code) {
  using enum DataType;
  static const ElementType kTypes[] = {{"undefined", {}},
                                       {"float32", kFloat32, true},
                                       {"uint8", kUInt8, true},
                                       {"int8", kInt8, true},
                                       {"uint16", kInt32},
                                       {"int16", kInt16, true},
                                       {"int32", kInt32, true},
                                       {"int64", kInt64, true},
                                       {"string", {}},
                                       {"bool", kBool, true},
                                       {"float16", kFloat32},
                                       {"float64", kFloat32},
                                       {"uint32", {}},
                                       {"uint64", {}},
                                       {"complex64", {}},
                                       {"complex128", {}},
                                       {"bfloat16", kFloat32},
                                       {"float8e4m3fn", {}},
                                       {"float8e4m3fnuz", {}},
                                       {"float8e5m2", {}},
                                       {"float8e5m2fnuz", {}},
                                       {"uint4", kUInt8},
                                       {"int4", kInt8},
                                       {"float4e2m1", {}},
                                       {"float8e8m0", {}},
                                       {"uint2", {}},
                                       {"int2", {}}};
  return code >= 0 && code < std::ssize(kTypes) ? kTypes[code]
                                                : ElementType{std::to_string(code), {}};
}

DataType ElementType::Exactly() const {
  if (!exact) throw Error("type {} is not supported", name);
  return *stored;
}

DataType ElementType::Computed() const {
  return name.ends_with("float16") ? DataType::kFloat32 : Exactly();
}

Document ReadDocument(AlignedBuffer file, const ExternalData& external, const Cut& cut) {
  ::onnx::ModelProto model;
  const size_t size = file.span().size();
  if (size > INT32_MAX || !model.ParseFromArray(file.span().data(), static_cast<int>(size))) {
    throw Error("it starts as an .onnx file does, but is cut short, damaged or something else");
  }
  file = AlignedBuffer();
  if (!model.has_graph()) throw Error("it is a protobuf, but not an ONNX model with a graph");
  Document document;
  if (!cut.empty()) document.part = CutGraph(*model.mutable_graph(), cut);
  const double external_bytes = ExternalBytes(model.graph());
  if (external_bytes > 0x1p32)
    throw Error("its external data of {:.0f} bytes exceeds the limit of 4 GiB", external_bytes);
  document.bytes = size + static_cast<uint64_t>(external_bytes);
  for (const auto& entry : model.metadata_props()) document.metadata[entry.key()] = entry.value();
  for (const auto& set : model.opset_import()) {
    if (IsOwnDomain(set.domain())) document.opset = set.version();
  }
  document.graph = TakeGraph(*model.mutable_graph(), external);
  return document;
}

}  // namespace octavo::onnx
