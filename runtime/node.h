// A read-only view of one node: all that operator definitions and back ends ever see.
//
// A loaded model and the quantizer's editable graph each implement it, which is how one
// definition of an operator serves both.

#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/attribute.h"
#include "runtime/tensor.h"

namespace octavo {

struct Operator;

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

  AttributeView attribute(const AttributeSpec& spec) const;
  bool has(const AttributeSpec& spec) const { return attribute(spec).name != nullptr; }

  // node.get(ops::kAxis) is an int32_t, and node.get(ops::kStrides) a span: empty if it is absent.
  template <typename T>
  T get(const Attribute<T>& spec) const {
    return get(spec, spec.if_absent);
  }
  template <typename T>
  T get(const Attribute<T>& spec, TypeIdentity<T> if_absent) const {
    if constexpr (std::is_same_v<T, float>) {
      return Real(spec, if_absent);
    } else {
      return static_cast<T>(Integer(spec, static_cast<int32_t>(if_absent)));
    }
  }
  Span<const int32_t> get(const ListAttribute<int32_t>& spec) const { return attribute(spec).ints; }
  Span<const float> get(const ListAttribute<float>& spec) const { return attribute(spec).floats; }
  Span<const std::byte> get(const ListAttribute<std::byte>& spec) const {
    return attribute(spec).bytes;
  }

 protected:
  ~NodeView() = default;

  // All of the attributes, if they are at hand as such. Binding for new extents is mostly look-ups.
  const Span<AttributeView>* decoded_attributes_ = nullptr;

 private:
  int32_t Integer(const AttributeSpec& spec, int32_t otherwise) const;
  float Real(const AttributeSpec& spec, float otherwise) const;
};

}  // namespace octavo
