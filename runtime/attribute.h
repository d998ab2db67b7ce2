// The named attributes of a node: how an operator declares one, and how a node holds it.

#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "runtime/cxx17.h"

namespace octavo {

enum class AttributeType : uint8_t { kInts, kFloats, kBytes };

// Only the list that `type` names has elements.
struct AttributeView {
  const char* name = nullptr;  // Null for an absent attribute.
  AttributeType type = AttributeType::kInts;
  Span<const int32_t> ints;
  Span<const float> floats;
  Span<const std::byte> bytes;  // Aligned to 4, so that it can hold a table of int16.
  bool is_checked = false;      // Its values have passed the loader, and no open axis changes them.

  size_t size() const { return ints.size() + floats.size() + bytes.size(); }
};

enum class AttributeRole : uint8_t {
  kRequired,
  kOptional,
  kLowered,  // Derived from scales by the lowering step. The family's `check` says when it is due.
};

struct AttributeSpec {
  static constexpr uint8_t kAnyCount = 0;

  const char* name;
  AttributeType type;
  uint8_t count;
  AttributeRole role;
};

template <typename T>
inline constexpr AttributeType kStorageOf =
    std::is_same_v<T, float>
        ? AttributeType::kFloats
        : (std::is_same_v<T, std::byte> ? AttributeType::kBytes : AttributeType::kInts);

// One int32_t, float, bool or enumerator.
template <typename T>
struct Attribute : AttributeSpec {
  constexpr Attribute(const char* stored_name, AttributeRole own_role, T default_value = {})
      : AttributeSpec{stored_name, kStorageOf<T>, 1, own_role}, if_absent(default_value) {}

  T if_absent;
};

// A list of int32_t, float or std::byte.
template <typename T>
struct ListAttribute : AttributeSpec {
  constexpr ListAttribute(const char* stored_name, AttributeRole own_role,
                          uint8_t length = kAnyCount)
      : AttributeSpec{stored_name, kStorageOf<T>, length, own_role} {}
};

}  // namespace octavo
