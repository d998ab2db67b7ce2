// A read-only view of one node: all that operator definitions and back ends ever see.
//
// A loaded model and the quantizer's editable graph each implement it, which is how one
// definition of an operator serves both.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/tensor.h"

namespace octavo {

struct Operator;

enum class AttributeType : uint8_t { kInts, kFloats, kBytes };

// Only the list that `type` names has elements.
struct AttributeView {
  const char* name = nullptr;  // Null for an absent attribute.
  AttributeType type = AttributeType::kInts;
  std::span<const int32_t> ints;
  std::span<const float> floats;
  std::span<const std::byte> bytes;  // Aligned to 4, so that it can hold a table of int16.

  size_t size() const { return ints.size() + floats.size() + bytes.size(); }
};

class NodeView {
 public:
  virtual const char* name() const = 0;
  virtual const Operator& op() const = 0;

  virtual int input_count() const = 0;
  virtual int output_count() const = 0;
  // Not present() for an omitted input or one past the end.
  virtual TensorView input(int index) const = 0;
  virtual TensorView output(int index) const = 0;

  virtual int attribute_count() const = 0;
  virtual AttributeView attribute_at(int index) const = 0;

  // By name. An absent attribute is an empty list.
  AttributeView attribute(const char* key) const;
  bool has(const char* key) const { return attribute(key).name != nullptr; }
  std::span<const int32_t> ints(const char* key) const { return attribute(key).ints; }
  std::span<const float> floats(const char* key) const { return attribute(key).floats; }
  std::span<const std::byte> bytes(const char* key) const { return attribute(key).bytes; }
  int32_t integer(const char* key, int32_t otherwise = 0) const;
  float real(const char* key, float otherwise = 0) const;

 protected:
  ~NodeView() = default;
};

}  // namespace octavo
