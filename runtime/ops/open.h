// Operators that exist for open shapes. Their attributes are usually expressions over the axes.

#pragma once

#include <type_traits>

#include "runtime/ops/reduce.h"

namespace octavo::ops {

// Extents as data: the integers of "values", in the shape and type of its constant input.
extern const Family kExtentsFamily;
inline constexpr Operator kExtents{"extents", &kExtentsFamily, {}};
inline constexpr ListAttribute<int32_t> kValues{"values", AttributeRole::kRequired};

// A vector of "count" numbers: its first input, and then steps of its second.
extern const Family kSequenceFamily;
inline constexpr int kStep = 1;
inline constexpr Operator kArange{"arange", &kSequenceFamily, {}};

template <typename T>
OCTAVO_SCALAR T ArangeValue(T first, T step, int32_t index) {
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
  return static_cast<T>(static_cast<Wide>(first) +
                        static_cast<Wide>(index) * static_cast<Wide>(step));
}

// Its input, unchanged. It is invalid where "holds" is 0, which rules out extents of the open axes
// that the model was not converted for.
extern const Family kRequireFamily;
inline constexpr Operator kRequire{"require", &kRequireFamily, {OutputRange::kSameAsInputs}};
inline constexpr Attribute<bool> kHolds{"holds", AttributeRole::kRequired};

// The first "count" entries along "axis", or all if there are fewer. Before it runs, the
// interpreter sets the open axis that "count" stands for to the value of the second input.
extern const Family kTrimFamily;
inline constexpr int kTrimCount = 1;
inline constexpr Operator kTrim{"trim", &kTrimFamily, {}};

// These two give int64 indices, padded with zeros to the most that there can be, and their number.
inline constexpr int kFoundCount = 1;  // Among the outputs.

// [rank, elements]: the position of each element that is not zero, in order.
extern const Family kNonZeroFamily;
inline constexpr Operator kNonZero{"non_zero", &kNonZeroFamily, {}};

// ONNX's non-maximum suppression, of boxes [batch, boxes, 4] by scores [batch, classes, boxes].
// Each row is a batch, a class and a box, and a class gets up to "count" rows.
extern const Family kSuppressionFamily;
inline constexpr int kBoxScores = 1;
inline constexpr Operator kSuppress{"non_max_suppression", &kSuppressionFamily, {}};
inline constexpr Attribute<float> kMaxOverlap{"max_overlap", AttributeRole::kRequired};
inline constexpr Attribute<float> kMinScore{"min_score", AttributeRole::kRequired};  // Exclusive.
// True for a centre and a size, in place of two corners.
inline constexpr Attribute<bool> kCentred{"centred", AttributeRole::kOptional};

}  // namespace octavo::ops
