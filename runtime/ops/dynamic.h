// The operators by which earlier releases found one range for a whole tensor at run time. Nothing
// writes them any more: see row_scales.h. They stay so that stored models and headers keep their
// bits.
//
// Such a tensor is int8 with the nominal scale 1 and zero point 0, so operators that only move or
// average codes take it as it is. Its true scale and zero point travel beside it as a "range": a
// float32 tensor of those two values. Where an operator takes a range, it may be omitted, and
//
//   real = range scale * tensor scale * (code - range zero point - tensor zero point)
//
// Weighted sums and matrix products take the ranges of their two operands as inputs 3 and 4, and
// then give their raw int32 sums. Each float step below is one IEEE operation, so all machines
// agree.

#pragma once

#include <cstdint>

#include "runtime/ops/common.h"

namespace octavo::ops {

struct DynamicRange {
  float scale = 1;
  float zero_point = 0;

  // The range of int8 codes that covers [min, max] and holds zero exactly.
  static OCTAVO_SCALAR DynamicRange Covering(float min, float max) {
    const float low = Clamp(min, -1e38F, 0.0F);
    const float step = (Clamp(max, 0.0F, 1e38F) - low) / 255;
    const float positive = step > 1e-30F ? step : 1e-30F;
    return {positive, static_cast<float>(QuantizeValue(-low, positive, {-128, {-128, 127}}))};
  }

  // A model may compute anything in the place of a range.
  OCTAVO_SCALAR int32_t zero_code() const { return SaturatingCast<int8_t>(zero_point); }
};

// The one conversion to and from such tensors: clamp(real value + bias). Sums have no zero point:
// they take only the scales of the ranges, which may be those of the operands that they came from.
//
//   inputs   values: float32, int8, or int32 sums with a scale for each index of the last axis
//            their range; a second range, whose scale multiplies theirs; a float bias vector;
//            the range to convert to
//   outputs  float32, or codes; and, as a second output, the range measured from the results
extern const Family kRescaleFamily;
inline constexpr int kResultRange = 1;  // Among the outputs, of this family and the next.
inline constexpr Operator kRescale{
    "rescale", &kRescaleFamily, {}, {.converts = true, .superseded = true}};
enum RescaleInput : uint8_t {
  kRescaleValues,
  kRescaleRange,
  kRescaleSecondRange,
  kRescaleBias,
  kRescaleTarget
};

// Inputs a, b and their ranges. Outputs the int32 results and their range.
extern const Family kDynamicBinaryFamily;
inline constexpr Operator kDynamicAdd{
    "dynamic_add", &kDynamicBinaryFamily, {}, {.superseded = true}};
inline constexpr Operator kDynamicSub{
    "dynamic_sub", &kDynamicBinaryFamily, {}, {.superseded = true}};
inline constexpr Operator kDynamicMul{
    "dynamic_mul", &kDynamicBinaryFamily, {}, {.superseded = true}};

// The range that covers all those given.
extern const Family kJoinRangesFamily;
inline constexpr Operator kJoinRanges{"join_ranges", &kJoinRangesFamily, {}, {.superseded = true}};

// Inputs codes and their range. The output is that of an int8 softmax.
extern const Family kDynamicSoftmaxFamily;
inline constexpr Operator kDynamicSoftmax{
    "dynamic_softmax", &kDynamicSoftmaxFamily, {}, {.superseded = true}};

// It is omitted, or has the type and shape of a range.
Status CheckRangeOperand(const TensorView& tensor);

}  // namespace octavo::ops
