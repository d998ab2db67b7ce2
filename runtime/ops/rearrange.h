// Operators that only move elements, and so work on any type and keep its scale.

#pragma once

#include <cstdint>

#include "runtime/ops/common.h"
#include "runtime/ops/walk.h"

namespace octavo::ops {

// The output is a Walk over the input.
extern const Family kTransposeFamily;
inline constexpr Operator kTranspose{
    "transpose",
    &kTransposeFamily,
    {OutputRange::kSameAsInputs},
    {.moves_data = true, .rearranges = true, .commutes_with_clamp = true}};
extern const Family kSliceFamily;
inline constexpr Operator kSlice{"slice",
                                 &kSliceFamily,
                                 {OutputRange::kSameAsInputs},
                                 {.moves_data = true, .commutes_with_clamp = true}};
extern const Family kTileFamily;
inline constexpr Operator kTile{"tile",
                                &kTileFamily,
                                {OutputRange::kSameAsInputs},
                                {.moves_data = true, .commutes_with_clamp = true}};

// Output axis i is input axis permutation[i].
inline constexpr ListAttribute<int32_t> kPermutation{"permutation", AttributeRole::kRequired};
// A begin, an end and a step for each axis, which mean what they do in a Python slice.
inline constexpr ListAttribute<int32_t> kRanges{"ranges", AttributeRole::kRequired};
// A count for each axis.
inline constexpr ListAttribute<int32_t> kRepeats{"repeats", AttributeRole::kRequired};

// The positions first, first + step... that one of "ranges" picks from an axis.
struct SliceAxis {
  SliceAxis(int32_t extent, int32_t begin, int32_t end, int32_t nonzero_step);

  int32_t first;
  int32_t step;
  int32_t count;
};

// For a transpose, slice or tile that passed CheckNode.
Walk ReadWalk(const NodeView& node);

// Joins its inputs along "axis".
extern const Family kConcatFamily;
inline constexpr Operator kConcat{"concat",
                                  &kConcatFamily,
                                  {OutputRange::kSameAsInputs},
                                  {.moves_data = true, .commutes_with_clamp = true}};

// An optional second input of one element replaces real zero as the constant.
extern const Family kPadFamily;
inline constexpr int kPadValue = 1;
inline constexpr Operator kPad{"pad", &kPadFamily, {OutputRange::kSameAsInputs}};

// How many elements go before and after, for each axis in turn.
inline constexpr ListAttribute<int32_t> kAmounts{"amounts", AttributeRole::kRequired};
// For a b c: 0 0 | c b | b a | a a, each before the a.
enum class PadMode : uint8_t { kConstant, kReflect, kSymmetric, kEdge };
inline constexpr Attribute<PadMode> kPadMode{"mode", AttributeRole::kOptional};

// The input position that stands at `position`, which may lie in the padding; -1 for the constant.
constexpr int32_t PaddedPosition(PadMode mode, int32_t position, int32_t extent) {
  if (position >= 0 && position < extent) return position;
  if (mode == PadMode::kConstant) return -1;
  if (mode == PadMode::kEdge) return position < 0 ? 0 : extent - 1;
  const int32_t repeated = mode == PadMode::kSymmetric ? 1 : 0;
  return position < 0 ? -position - repeated : (extent - 1) - (position - extent + 1) + repeated;
}

// Copies its second input into its first, which is state. It has no output.
extern const Family kAssignFamily;
inline constexpr int kAssignValue = 1;
inline constexpr Operator kAssign{"assign", &kAssignFamily, {OutputRange::kSameAsInputs}};

}  // namespace octavo::ops
