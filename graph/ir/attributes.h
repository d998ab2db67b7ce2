// The attributes of a node that is being edited.

#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "graph/ir/dim.h"
#include "runtime/node.h"
#include "runtime/operator.h"

namespace octavo {

using Floats = std::vector<float>;
using Bytes = std::vector<std::byte>;

template <typename T>
Bytes AsBytes(std::span<const T> values) {
  const auto bytes = std::as_bytes(values);
  return {bytes.begin(), bytes.end()};
}

class Attributes {
 public:
  using Value = std::variant<Ints, Floats, Bytes>;
  struct Entry {
    Entry(const AttributeSpec& own_spec, Value list) : spec(own_spec), value(std::move(list)) {}
    template <typename T>
    Entry(const Attribute<T>& own_spec, std::type_identity_t<T> scalar) : spec(own_spec) {
      using Stored = std::conditional_t<std::is_same_v<T, float>, float, int32_t>;
      value = std::vector{static_cast<Stored>(scalar)};
    }

    template <std::same_as<Dims> List>
    Entry(const AttributeSpec& own_spec, const List& list)
        : spec(own_spec), value(list.values()), open(list) {}

    AttributeSpec spec;
    Value value;
    Dims open = {};
  };

  Attributes() = default;
  // Attributes{{ops::kStrides, Ints{2, 2}}, {ops::kSamePadding, true}}
  Attributes(std::initializer_list<Entry> entries);

  void Set(const AttributeSpec& spec, Value value);
  template <typename T>
  void Set(const Attribute<T>& spec, std::type_identity_t<T> scalar) {
    Set(spec, Entry(spec, scalar).value);
  }
  template <std::same_as<Dims> List>
  void Set(const AttributeSpec& spec, const List& list) {
    Set(spec.name, list);
  }
  void Set(const char* name, const Dims& list);
  void Set(const AttributeView& attribute);
  void Erase(const AttributeSpec& spec);

  // Whether any integer follows an open axis. Views show those at the present extents.
  bool is_open() const { return !open_.empty(); }
  // The integers of an attribute. Empty if it is absent.
  Dims dims(const char* name) const;
  Dims dims(const AttributeSpec& spec) const { return dims(spec.name); }
  void Substitute(Substitution& substitute);
  void Fix() { open_.clear(); }  // At the present extents.

  // In order of name, so that equal attributes are written alike.
  int size() const { return static_cast<int>(values_.size()); }
  AttributeView at(int index) const;

  bool operator==(const Attributes&) const = default;

 private:
  std::map<std::string, Value> values_;
  std::map<std::string, Dims> open_;
};

}  // namespace octavo
