#include "graph/ir/attributes.h"

#include <iterator>
#include <utility>

namespace octavo {

Attributes::Attributes(std::initializer_list<Entry> entries) {
  for (const Entry& entry : entries) {
    Set(entry.spec, entry.value);
    if (entry.open.is_open()) Set(entry.spec, entry.open);
  }
}

void Attributes::Set(const AttributeSpec& spec, Value value) {
  values_[spec.name] = std::move(value);
  open_.erase(spec.name);
}

void Attributes::Set(const char* name, const Dims& list) {
  values_[name] = list.values();
  open_.erase(name);
  if (!list.is_open()) return;
  Dims& kept = open_[name] = list;
  for (Dim& dim : kept) dim = dim.is_open() ? dim : dim.fixed();
}

void Attributes::Erase(const AttributeSpec& spec) {
  values_.erase(spec.name);
  open_.erase(spec.name);
}

Dims Attributes::dims(const char* name) const {
  if (const auto open = open_.find(name); open != open_.end()) return open->second;
  const auto found = values_.find(name);
  const Ints* ints = found == values_.end() ? nullptr : std::get_if<Ints>(&found->second);
  return ints == nullptr ? Dims() : Dims(*ints);
}

void Attributes::Substitute(Substitution& substitute) {
  for (auto& [name, list] : std::exchange(open_, {})) {
    substitute(list);
    Set(name.c_str(), list);
  }
}

void Attributes::Set(const AttributeView& attribute) {
  Value& value = values_[attribute.name];
  if (is_open()) open_.erase(attribute.name);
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
