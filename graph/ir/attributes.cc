#include "graph/ir/attributes.h"

#include <iterator>
#include <utility>

namespace octavo {

Attributes::Attributes(std::initializer_list<Entry> entries) {
  for (const Entry& entry : entries) Set(entry.spec, entry.value);
}

void Attributes::Set(const AttributeSpec& spec, Value value) {
  values_[spec.name] = std::move(value);
}

void Attributes::Set(const AttributeView& attribute) {
  Value& value = values_[attribute.name];
  switch (attribute.type) {
    case AttributeType::kInts: value = Ints(attribute.ints.begin(), attribute.ints.end()); break;
    case AttributeType::kFloats:
      value = Floats(attribute.floats.begin(), attribute.floats.end());
      break;
    case AttributeType::kBytes:
      value = Bytes(attribute.bytes.begin(), attribute.bytes.end());
      break;
  }
}

AttributeView Attributes::at(int index) const {
  const auto& [name, value] = *std::next(values_.begin(), index);
  if (const auto* ints = std::get_if<Ints>(&value)) {
    return {name.c_str(), AttributeType::kInts, *ints, {}, {}};
  }
  if (const auto* floats = std::get_if<Floats>(&value)) {
    return {name.c_str(), AttributeType::kFloats, {}, *floats, {}};
  }
  return {name.c_str(), AttributeType::kBytes, {}, {}, std::get<Bytes>(value)};
}

}  // namespace octavo
