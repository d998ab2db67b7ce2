// ONNX's rounding for integer nodes, which is that of the real result. TensorFlow Lite's rescale
// rounds twice, and so is a step off for up to a quarter of the values.

#pragma once

#include "runtime/arithmetic.h"
#include "runtime/operator.h"

namespace octavo::ops {

// True has lowering pass each multiplier through RoundingOnce, and give a unary function a table of
// its real results. No kernel reads it.
inline constexpr Attribute<bool> kRoundOnce{"round_once", AttributeRole::kOptional};

// The same factor with no right shift, which leaves Rescale only its first rounding.
//
// A shift of s costs the fraction s bits, and so moves a result y by about y * 2^(s - 33). Rounding
// twice moves it by 2^-(s + 1). Past the shift where those meet, the multiplier stays as it is.
constexpr Multiplier RoundingOnce(Multiplier multiplier, DataType result) {
  const int largest_shift = result == DataType::kInt16 ? 9 : 13;
  if (multiplier.shift >= 0 || multiplier.shift < -largest_shift) return multiplier;
  return {static_cast<int32_t>(RoundingShiftRight(multiplier.fraction, -multiplier.shift)), 0};
}

}  // namespace octavo::ops
