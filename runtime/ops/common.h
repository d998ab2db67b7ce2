// Attributes and checks that several families of operators share.

#pragma once

#include <cstdint>

#include "runtime/arithmetic.h"
#include "runtime/operator.h"

namespace octavo::ops {

// The operands of an operator that has two alike.
inline constexpr int kLeft = 0, kRight = 1;

// A fused activation: the real bounds of the output. Either may be infinite.
inline constexpr ListAttribute<float> kClamp{"clamp", AttributeRole::kOptional, 2};
// The same bounds as stored integers, within the range of the output's type.
inline constexpr ListAttribute<int32_t> kCodeRange{"code_range", AttributeRole::kLowered, 2};
// Pairs of a fraction and a shift. Each family says what they multiply.
inline constexpr ListAttribute<int32_t> kMultipliers{"multipliers", AttributeRole::kLowered};

// How many bits a value gains before it is rescaled.
inline constexpr Attribute<int32_t> kHeadroom{"headroom", AttributeRole::kLowered};
// Counted from the first axis; importers resolve negative ones. 0 when absent.
inline constexpr Attribute<int32_t> kAxis{"axis", AttributeRole::kOptional};
// True keeps axes that the operator would otherwise drop or merge.
inline constexpr Attribute<bool> kKeepDims{"keep_dims", AttributeRole::kOptional};
// Entries of 8 or 16 bits. Each family says what they hold.
inline constexpr ListAttribute<std::byte> kTable{"table", AttributeRole::kLowered};

// A shape as [outer, extent, inner] around one axis.
struct AxisSplit {
  AxisSplit(const Shape& shape, int axis)
      : outer(static_cast<int32_t>(shape.elements(0, axis))),
        extent(shape[axis]),
        inner(static_cast<int32_t>(shape.elements(axis + 1, shape.rank()))) {}

  int32_t outer;
  int32_t extent;
  int32_t inner;
};

struct RealRange {
  float min;
  float max;

  // NaN passes through.
  OCTAVO_SCALAR float Apply(float value) const { return Clamp(value, min, max); }
};

// A view of the attribute "multipliers".
class Multipliers {
 public:
  Multipliers() = default;
  explicit Multipliers(Span<const int32_t> pairs) : pairs_(pairs) {}
  explicit Multipliers(const NodeView& node) : pairs_(node.get(kMultipliers)) {}

  size_t size() const { return pairs_.size() / 2; }
  // A single multiplier stands for every channel.
  Multiplier operator[](size_t index) const {
    const size_t first = size() == 1 ? 0 : 2 * index;
    return {pairs_[first], pairs_[first + 1]};
  }

 private:
  Span<const int32_t> pairs_;
};

RealRange ReadClamp(const NodeView& node);
OutputCodes ReadOutputCodes(const NodeView& node);

// A Family::infer for operators whose output is shaped as their first input.
Status InferSameShape(const NodeView& node, int output, Shape& shape);

// `role` is how messages call the tensor: "input", "filter".
Status CheckRank(const char* role, const TensorView& tensor, int rank);
Status CheckType(const char* role, const TensorView& tensor, DataType type);
Status CheckAxis(int32_t axis, const Shape& shape);
// A type that an activation can have, which int4 and float16 are not.
Status CheckComputable(const char* role, const TensorView& tensor);
// int32 or int64.
Status CheckIndices(const char* role, const TensorView& tensor);
// Either both float32, or both pass CheckQuantized.
Status CheckFloatOrQuantized(const TensorView& input, const TensorView& output);
// A Family::check for operators whose inputs all pass CheckSameCodes with the output.
Status CheckAllSameCodes(const NodeView& node);
// int8, uint8 or int16, with one scale.
Status CheckQuantized(const char* role, const TensorView& tensor);
// Same type, and either the same scale and zero point or none.
Status CheckSameCodes(const TensorView& input, const TensorView& output);

// "clamp" is ordered; and for a quantized output "code_range" is present, ordered and in range.
Status CheckActivation(const NodeView& node);
Status CheckAttributeSize(const NodeView& node, const AttributeSpec& spec, size_t size);
// The attribute, or 0 in its absence, is from `low` to `high`.
Status CheckAttributeRange(const NodeView& node, const AttributeSpec& spec, int32_t low,
                           int32_t high);
// "multipliers" holds `count` pairs, each with a shift that Rescale accepts.
Status CheckMultipliers(const NodeView& node, size_t count);

}  // namespace octavo::ops
