#include "tests/fuzz/fields.h"

#include <flatbuffers/reflection_generated.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace octavo::fuzz {
namespace {

enum class Kind : uint8_t { kInteger, kReal, kText, kBytes, kTable };

struct FieldSpec {
  std::string name;
  int number;
  Kind kind;
  bool repeated = false;
  int table = 0;  // Its index in the schema.
  int width = 4;  // In a FlatBuffer.
  int64_t otherwise = 0;
  int union_tag = 0;  // Each member of a union is a field of its own, under the same number.
};

struct Schema {
  std::vector<std::vector<FieldSpec>> tables;
  int root = 0;
  std::string identifier = {};  // Empty for a protobuf.
};

struct Value;
struct Field {
  const FieldSpec* spec;
  bool present;
  std::vector<Value> values;

  int64_t number() const;
  Value& Add(Value value);
};

struct Value {
  int64_t number = 0;  // For a real, its bits.
  std::string bytes = {};
  std::vector<Field> fields = {};  // All that the table can have.

  Field& operator[](std::string_view name) {
    for (Field& field : fields) {
      if (field.spec->name == name) return field;
    }
    throw std::logic_error("no field is named " + std::string(name));
  }
};

int64_t Field::number() const { return values.empty() ? spec->otherwise : values[0].number; }

Value& Field::Add(Value value) {
  present = true;
  if (!spec->repeated) values.clear();
  return values.emplace_back(std::move(value));
}

Value EmptyTable(const Schema& schema, int table) {
  Value value;
  for (const FieldSpec& spec : schema.tables[table]) value.fields.push_back({&spec, false, {}});
  return value;
}

Schema ReadSchema(const std::string& name) {
  std::ostringstream file;
  file << std::ifstream(OCTAVO_BINARY_SCHEMAS "/" + name + ".bfbs", std::ios::binary).rdbuf();
  const std::string bytes = file.str();
  const reflection::Schema& stored = *reflection::GetSchema(bytes.data());
  Schema schema{{}, 0, stored.file_ident()->str()};
  for (const reflection::Object* object : *stored.objects()) {
    if (object == stored.root_table()) schema.root = static_cast<int>(schema.tables.size());
    std::vector<FieldSpec>& table = schema.tables.emplace_back();
    for (const reflection::Field* field : *object->fields()) {
      const bool list = field->type()->base_type() == reflection::Vector;
      const auto type = list ? field->type()->element() : field->type()->base_type();
      FieldSpec spec{field->name()->str(), field->id(), Kind::kInteger, list,
                     field->type()->index()};
      spec.otherwise = field->default_integer();
      if (field->deprecated() || type == reflection::UType) continue;
      if (type <= reflection::UShort) spec.width = type <= reflection::UByte ? 1 : 2;
      if (type == reflection::Long || type == reflection::ULong) spec.width = 8;
      if (type == reflection::Float) spec.kind = Kind::kReal;
      if (type == reflection::String) spec.kind = Kind::kText;
      if (type == reflection::Obj) spec.kind = Kind::kTable;
      if (type == reflection::UByte && list) spec = {spec.name, spec.number, Kind::kBytes};
      if (type != reflection::Union) {
        table.push_back(spec);
        continue;
      }
      for (const reflection::EnumVal* member : *stored.enums()->Get(spec.table)->values()) {
        if (member->value() == 0) continue;
        table.push_back({member->name()->str(), spec.number, Kind::kTable, false,
                         member->union_type()->index(), 4, 0, static_cast<int>(member->value())});
      }
    }
  }
  return schema;
}

// The fields that the importer reads.
Schema OnnxSchema() {
  enum : uint8_t {
    kModel,
    kOpset,
    kGraph,
    kNode,
    kAttribute,
    kTensor,
    kEntry,
    kPort,
    kType,
    kTensorType,
    kShape,
    kExtent
  };
  using enum Kind;
  // clang-format off
  return {{
      {{"ir_version", 1, kInteger}, {"graph", 7, kTable, false, kGraph},
       {"opset_import", 8, kTable, true, kOpset}},
      {{"domain", 1, kText}, {"version", 2, kInteger}},
      {{"node", 1, kTable, true, kNode}, {"initializer", 5, kTable, true, kTensor},
       {"input", 11, kTable, true, kPort}, {"output", 12, kTable, true, kPort}},
      {{"input", 1, kText, true}, {"output", 2, kText, true}, {"op_type", 4, kText},
       {"attribute", 5, kTable, true, kAttribute}, {"domain", 7, kText}},
      {{"name", 1, kText}, {"f", 2, kReal}, {"i", 3, kInteger}, {"s", 4, kText},
       {"t", 5, kTable, false, kTensor}, {"g", 6, kTable, false, kGraph},
       {"floats", 7, kReal, true}, {"ints", 8, kInteger, true}, {"strings", 9, kText, true},
       {"type", 20, kInteger}},
      {{"dims", 1, kInteger, true}, {"data_type", 2, kInteger}, {"float_data", 4, kReal, true},
       {"int32_data", 5, kInteger, true}, {"int64_data", 7, kInteger, true}, {"name", 8, kText},
       {"raw_data", 9, kBytes}, {"external_data", 13, kTable, true, kEntry},
       {"data_location", 14, kInteger}},
      {{"key", 1, kText}, {"value", 2, kText}},
      {{"name", 1, kText}, {"type", 2, kTable, false, kType}},
      {{"tensor_type", 1, kTable, false, kTensorType}},
      {{"elem_type", 1, kInteger}, {"shape", 2, kTable, false, kShape}},
      {{"dim", 1, kTable, true, kExtent}},
      {{"dim_value", 1, kInteger}, {"dim_param", 2, kText}}}};
  // clang-format on
}

const Schema& SchemaOf(FileFormat format) {
  static const Schema kSchemas[] = {ReadSchema("octavo"), ReadSchema("tflite"), OnnxSchema()};
  return kSchemas[static_cast<int>(format)];
}

// Throws std::out_of_range for a file that is damaged, or that reuses its parts many times.
class Parser {
 public:
  Parser(const Schema& schema, std::string_view file) : schema_(schema), file_(file) {}

  Value Root() {
    return schema_.identifier.empty() ? Message(schema_.root, file_)
                                      : Table(schema_.root, Follow(0));
  }

 private:
  std::string_view Take(std::string_view from, size_t at, size_t size) {
    if (from.substr(at).size() < size || (taken_ += size) > 64 * file_.size())
      throw std::out_of_range("");
    return from.substr(at, size);
  }
  int64_t Number(size_t at, int width) {
    int64_t number = 0;
    std::memcpy(&number, Take(file_, at, width).data(), width);
    return width == 4 ? static_cast<int32_t>(number) : number;
  }
  size_t Follow(size_t at) { return at + Number(at, 4); }

  Value Element(const FieldSpec& spec, size_t at) {
    if (spec.kind <= Kind::kReal) return {Number(at, spec.width)};
    if (spec.kind == Kind::kTable) return Table(spec.table, Follow(at));
    return {0, std::string(Take(file_, Follow(at) + 4, Number(Follow(at), 4)))};
  }

  Value Table(int index, size_t start) {
    const size_t slots = start - Number(start, 4);
    const int64_t count = Number(slots, 2) / 2 - 2;
    const auto offset = [&](int number) {
      return number < count ? Number(slots + 4 + 2 * number, 2) : 0;
    };
    Value table = EmptyTable(schema_, index);
    for (Field& field : table.fields) {
      const FieldSpec& spec = *field.spec;
      const size_t at = start + offset(spec.number);
      if (at == start ||
          (spec.union_tag != 0 && Number(start + offset(spec.number - 1), 1) != spec.union_tag))
        continue;
      field.present = true;
      if (!spec.repeated) field.Add(Element(spec, at));
      for (int64_t i = 0, end = spec.repeated ? Number(Follow(at), 4) : 0; i < end; ++i) {
        field.Add(Element(spec, Follow(at) + 4 + i * spec.width));
      }
    }
    return table;
  }

  static uint64_t Varint(std::string_view& rest) {
    uint64_t number = 0;
    for (int shift = 0, byte = 128; byte >= 128; shift += 7, rest.remove_prefix(1)) {
      byte = static_cast<uint8_t>(rest.at(0));
      number |= static_cast<uint64_t>(byte & 127) << (shift & 63);
    }
    return number;
  }

  Value Message(int index, std::string_view rest) {
    Value table = EmptyTable(schema_, index);
    while (!rest.empty()) {
      const uint64_t tag = Varint(rest);
      std::string_view after = rest;
      size_t size = tag % 8 == 1 ? 8 : 4;
      if (tag % 8 == 2) size = Varint(rest);
      if (tag % 8 == 0 && (Varint(after), true)) size = rest.size() - after.size();
      std::string_view content = Take(rest, 0, size);
      rest.remove_prefix(size);
      for (Field& field : table.fields) {
        const Kind kind = field.spec->kind;
        if (field.spec->number != static_cast<int64_t>(tag / 8)) continue;
        if (kind == Kind::kTable) field.Add(Message(field.spec->table, content));
        if (kind == Kind::kText || kind == Kind::kBytes) field.Add({0, std::string(content)});
        while (kind == Kind::kInteger && !content.empty())
          field.Add({static_cast<int64_t>(Varint(content))});
        for (; kind == Kind::kReal && content.size() >= 4; content.remove_prefix(4)) {
          std::memcpy(&field.Add({}).number, content.data(), 4);
        }
      }
    }
    return table;
  }

  const Schema& schema_;
  std::string_view file_;
  size_t taken_ = 0;
};

// Lays a FlatBuffer out from the front: each part comes after the one that refers to it.
class FlatWriter {
 public:
  std::string Write(const Schema& schema, const Value& root) {
    file_ = std::string(4, '\0') + schema.identifier;
    Link(0, Table(root));
    return file_;
  }

 private:
  size_t Reserve(size_t size, size_t alignment, size_t prefix = 0) {
    const size_t start = (file_.size() + prefix + alignment - 1) / alignment * alignment - prefix;
    file_.resize(start + prefix + size);
    return start;
  }
  void Put(size_t at, uint64_t number, int width) { std::memcpy(&file_[at], &number, width); }
  void Link(size_t from, size_t to) { Put(from, to - from, 4); }

  void Element(const FieldSpec& spec, const Value& value, size_t at) {
    if (spec.kind <= Kind::kReal) return Put(at, value.number, spec.width);
    if (spec.kind == Kind::kTable) return Link(at, Table(value));
    const size_t start = Reserve(value.bytes.size() + 1, spec.kind == Kind::kBytes ? 16 : 4, 4);
    Put(start, value.bytes.size(), 4);
    file_.replace(start + 4, value.bytes.size(), value.bytes);
    Link(at, start);
  }

  size_t Table(const Value& table) {
    int count = 0;
    for (const Field& field : table.fields)
      count = std::max(count, field.present ? field.spec->number + 1 : 0);
    const size_t slots = Reserve(4 + 2 * count, 2);
    const size_t start = Reserve(4, 4);
    Put(slots, 4 + 2 * count, 2);
    Put(start, start - slots, 4);
    const auto place = [&](int number, int width) {
      const size_t at = Reserve(width, width);
      Put(slots + 4 + 2 * number, at - start, 2);
      return at;
    };
    std::vector<std::pair<const Field*, size_t>> places;
    for (const Field& field : table.fields) {
      const FieldSpec& spec = *field.spec;
      if (!field.present) continue;
      if (spec.union_tag != 0) Put(place(spec.number - 1, 1), spec.union_tag, 1);
      places.emplace_back(&field, place(spec.number, spec.repeated ? 4 : spec.width));
    }
    Put(slots + 2, file_.size() - start, 2);
    for (auto [field, at] : places) {
      const int width = field->spec->width;
      if (field->spec->repeated) {
        const size_t list = Reserve(field->values.size() * width, std::max(width, 4), 4);
        Put(list, field->values.size(), 4);
        Link(std::exchange(at, list + 4), list);
      }
      for (const Value& value : field->values)
        Element(*field->spec, value, std::exchange(at, at + width));
    }
    return start;
  }

  std::string file_;
};

std::string WriteMessage(const Value& table) {
  std::string file;
  const auto varint = [&](uint64_t number) {
    for (; number >= 128; number >>= 7) file += static_cast<char>(number | 128);
    file += static_cast<char>(number);
  };
  for (const Field& field : table.fields) {
    const Kind kind = field.spec->kind;
    for (const Value& value : field.values) {
      varint(8 * field.spec->number + (kind == Kind::kInteger ? 0 : (kind == Kind::kReal ? 5 : 2)));
      if (kind == Kind::kInteger) varint(value.number);
      if (kind == Kind::kReal) file.append(reinterpret_cast<const char*>(&value.number), 4);
      if (kind <= Kind::kReal) continue;
      const std::string content = kind == Kind::kTable ? WriteMessage(value) : value.bytes;
      varint(content.size());
      file += content;
    }
  }
  return file;
}

std::string Write(const Schema& schema, const Value& root) {
  return schema.identifier.empty() ? WriteMessage(root) : FlatWriter().Write(schema, root);
}

template <typename Visit>
void ForEachField(Value& table, const Visit& visit) {
  for (Field& field : table.fields) {
    visit(field);
    for (Value& value : field.values) ForEachField(value, visit);
  }
}

// Repeats or cuts the data, if there is any, to the size of its tensor.
void Fit(const Field& shape, std::string_view sizes_by_type, int64_t type, Field& data) {
  if (data.values.empty() || data.values[0].bytes.empty() || type < 0 ||
      type >= std::ssize(sizes_by_type))
    return;
  double size = sizes_by_type[type] == 'h' ? 0.5 : sizes_by_type[type] - '0';
  for (const Value& extent : shape.values) size *= static_cast<double>(extent.number);
  if (!(size >= 0 && size <= kMaxFileBytes)) return;
  std::string& bytes = data.values[0].bytes;
  while (static_cast<double>(bytes.size()) < size) bytes += bytes;
  bytes.resize(static_cast<size_t>(std::ceil(size)));
}

void FitConstants(FileFormat format, Value& root) {
  ForEachField(root, [&](Field& field) {
    const std::string& name = field.spec->name;
    for (Value& tensor : field.values) {
      if (format == FileFormat::kOnnx && (name == "initializer" || name == "t")) {
        Fit(tensor["dims"], "041122480128480000000hh", tensor["data_type"].number(),
            tensor["raw_data"]);
      } else if (format == FileFormat::kTflite && name == "tensors" &&
                 !tensor["sparsity"].present) {
        const auto buffer = static_cast<size_t>(tensor["buffer"].number());
        if (buffer >= root["buffers"].values.size()) continue;
        Fit(tensor["shape"], "42418012818884442h", tensor["type"].number(),
            root["buffers"].values[buffer]["data"]);
      }
    }
  });
}

// Puts the donor's graph after the model's: its first input becomes the model's first output.
void AppendOnnxGraph(Value& root, Value donor, Random& random) {
  if (root["graph"].values.empty() || donor["graph"].values.empty()) return;
  Value& graph = root["graph"].values[0];
  Value& other = donor["graph"].values[0];
  if (graph["output"].values.empty() || other["input"].values.empty()) return;
  const auto name = [](Field& ports) {
    return ports.values[0]["name"].values.empty() ? "" : ports.values[0]["name"].values[0].bytes;
  };
  const std::string suffix = std::to_string(random.Below(1000));
  const std::string from = name(other["input"]);
  const auto rename = [&](Field& names) {
    for (Value& value : names.values) {
      if (!value.bytes.empty())
        value.bytes = value.bytes == from ? name(graph["output"]) : value.bytes + suffix;
    }
  };
  other["input"].values.erase(other["input"].values.begin());
  for (Value& node : other["node"].values) {
    rename(node["input"]);
    rename(node["output"]);
    graph["node"].Add(node);
  }
  for (const char* list : {"initializer", "input", "output"}) {
    for (Value& tensor : other[list].values) rename(tensor["name"]);
  }
  for (const char* list : {"initializer", "input"}) {
    for (const Value& tensor : other[list].values) graph[list].Add(tensor);
  }
  graph["output"] = other["output"];
}

void ChangeOneField(const Schema& schema, Value& root, Value& donor, Random& random) {
  std::vector<Field*> fields;
  ForEachField(root, [&](Field& field) {
    const bool is_number = field.spec->kind <= Kind::kReal;
    if (random.OneIn(field.present ? (is_number ? 1 : 2) : (is_number ? 4 : 32)))
      fields.push_back(&field);
  });
  if (fields.empty()) return;
  Field& field = *random.From(fields);
  const FieldSpec& spec = *field.spec;
  std::vector<Value>& values = field.values;
  std::vector<const Value*>
      alike;  // Texts that are listed are names, which may come from anywhere.
  ForEachField(random.OneIn(2) ? root : donor, [&](Field& other) {
    if (other.spec != &spec &&
        !(spec.repeated && spec.kind == Kind::kText && other.spec->kind == Kind::kText))
      return;
    for (const Value& value : other.values) alike.push_back(&value);
  });
  Value borrowed =
      spec.kind == Kind::kTable ? EmptyTable(schema, spec.table) : Value{spec.otherwise};
  if (!alike.empty()) borrowed = *random.From(alike);

  if (!values.empty() && random.OneIn(8)) {
    values.erase(values.begin() + static_cast<ptrdiff_t>(random.Below(values.size())));
    if (random.OneIn(4)) values.clear();
    field.present = spec.repeated;
    return;
  }
  if (values.empty() || (spec.repeated && random.OneIn(spec.kind == Kind::kTable ? 2 : 6))) {
    field.Add(borrowed);
    if (random.OneIn(2)) return std::swap(values.back(), random.From(values));
  }
  Value& value = random.From(values);
  const int64_t old = value.number;
  if (spec.kind == Kind::kInteger) {
    const int64_t number = value.number = random.OneIn(8) ? borrowed.number : random.Integer(old);
    if (old < 2 || !random.OneIn(3)) return;
    ForEachField(root, [&](Field& other) {  // Extents that must agree still do.
      const bool extent = other.spec->name.starts_with("dim") || other.spec->name == "shape";
      for (Value& same : other.values)
        same.number = extent && same.number == old ? number : same.number;
    });
  } else if (spec.kind == Kind::kReal) {
    value.number =
        std::bit_cast<int32_t>(random.Real(std::bit_cast<float>(static_cast<int32_t>(old))));
  } else if (spec.kind == Kind::kBytes && !random.OneIn(8)) {
    random.Scribble(value.bytes);
  } else {
    value = std::move(borrowed);
  }
}

Value ReadText(const Schema& schema, int index, std::istream& words) {
  Value table = EmptyTable(schema, index);
  for (std::string word; words >> word && word != "}";) {
    Field& field = table[word];
    const Kind kind = field.spec->kind;
    field.present = true;
    if (kind == Kind::kBytes) field.Add({});
    words >> word;
    const bool list = word == "[";
    while (!list || (words >> word && word != "]")) {
      if (kind == Kind::kTable) {
        field.Add(ReadText(schema, field.spec->table, words));
      } else if (kind == Kind::kText) {
        field.Add({0, word == "''" ? "" : word});
      } else {
        const bool real = kind == Kind::kReal || word.find('.') != std::string::npos;
        const int64_t number = real ? std::bit_cast<int32_t>(std::stof(word)) : std::stoll(word);
        if (kind != Kind::kBytes) field.Add({number});
        if (kind == Kind::kBytes)
          field.values[0].bytes.append(reinterpret_cast<const char*>(&number), 4);
      }
      if (!list) break;
    }
  }
  return table;
}

}  // namespace

int64_t Random::Integer(int64_t old) {
  static constexpr int64_t kEdges[] = {INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, -1, 0, 1};
  const auto nudge = static_cast<int64_t>(Below(5)) - 2;
  switch (Below(8)) {
    case 0: return From(kEdges);
    case 1: return (OneIn(4) ? -1 : 1) * ((int64_t{1} << Below(32)) + nudge / 2);
    case 2: return static_cast<int64_t>(Below(70));
    case 3:
    case 4: return static_cast<int64_t>(Below(10)) - 1;
    default: return static_cast<int64_t>(static_cast<uint64_t>(old) + nudge);
  }
}

float Random::Real(float old) {
  static constexpr float kEdges[] = {0,     1,      -1,       0.5F,      1e-45F,
                                     3e38F, -3e38F, INFINITY, -INFINITY, NAN};
  if (OneIn(3)) return From(kEdges);
  const int reach = OneIn(2) ? 6 : 100;
  return std::ldexp(OneIn(4) ? 1 : old, static_cast<int>(Below(2 * reach)) - reach);
}

void Random::Scribble(std::span<char> elements) {
  const size_t width = size_t{1} << Below(4);
  if (elements.size() < width) return;
  const size_t first = Below(elements.size() / width) * width;
  int64_t number = 0;
  std::memcpy(&number, &elements[first], width);
  number = width == 4 && OneIn(3) ? std::bit_cast<int32_t>(Real(1)) : Integer(number);
  const size_t step = OneIn(4) ? width : elements.size();
  for (size_t at = first % step; at + width <= elements.size(); at += step)
    std::memcpy(&elements[at], &number, width);
}

std::string MutateFields(FileFormat format, const std::string& file, const std::string& donor,
                         Random& random) {
  const Schema& schema = SchemaOf(format);
  try {
    Value root = Parser(schema, file).Root();
    Value other = Parser(schema, donor).Root();
    const int64_t segment = format == FileFormat::kOctavo ? root["segment_offset"].number() : 0;
    if (format == FileFormat::kOnnx && random.OneIn(6)) {
      AppendOnnxGraph(root, other, random);
    } else {
      do ChangeOneField(schema, root, other, random);
      while (random.OneIn(4));
    }
    if (!random.OneIn(16)) FitConstants(format, root);
    if (segment <= 0 || root["segment_offset"].number() != segment) return Write(schema, root);
    // The weights move to the new end of the FlatBuffer.
    const size_t start = (Write(schema, root).size() / 64 + 1) * 64;
    root["segment_offset"].Add({static_cast<int64_t>(start)});
    std::string changed = Write(schema, root);
    changed.resize(start);
    return changed + file.substr(segment);
  } catch (const std::out_of_range&) {
    return {};
  }
}

std::string FromText(FileFormat format, std::string_view text) {
  const Schema& schema = SchemaOf(format);
  std::istringstream words{std::string(text)};
  Value root = ReadText(schema, schema.root, words);
  FitConstants(format, root);
  return Write(schema, root);
}

std::string OnnxModel(const std::string& graph, int opset) {
  return FromText(FileFormat::kOnnx, "ir_version 8 opset_import { version " +
                                         std::to_string(opset) + " } graph { " + graph +
                                         " output { name y } }");
}

std::string OnnxInput(const std::string& name, const std::string& extents, int type) {
  std::string text = "input { name " + name + " type { tensor_type { elem_type " +
                     std::to_string(type) + " shape { ";
  std::istringstream words(extents);
  for (std::string word; words >> word;)
    text += (std::isalpha(word[0]) != 0 ? "dim { dim_param " : "dim { dim_value ") + word + " } ";
  return text + "} } } } ";
}

std::string OnnxWeights(const std::string& name, const std::string& extents, int type) {
  return "initializer { name " + name + " data_type " + std::to_string(type) + " dims [ " +
         extents + " ] raw_data [ 0.03 0.5 0.25 0.7 0.1 ] } ";
}

std::string OnnxList(const std::string& name, const std::string& values) {
  return "initializer { name " + name + " data_type 7 dims " +
         std::to_string(std::ranges::count(values, ' ') + 1) + " int64_data [ " + values + " ] } ";
}

std::string OnnxInts(const std::string& name, const std::string& values) {
  return "attribute { name " + name + " type 7 ints [ " + values + " ] } ";
}

std::string OnnxNode(const std::string& op, const std::string& inputs, const std::string& outputs,
                     const std::string& attributes) {
  return "node { op_type " + op + " input [ " + inputs + " ] output [ " + outputs + " ] " +
         attributes + " } ";
}

}  // namespace octavo::fuzz
