// Softmax along the last axis: e^(beta * x) over the sum of its row.

#pragma once

#include <cstdint>

#include "runtime/fixed_point.h"
#include "runtime/ops/common.h"

namespace octavo::ops {

extern const Family kSoftmaxFamily;
inline constexpr Operator kSoftmax{
    "softmax", &kSoftmaxFamily, {OutputRange::kUnit}, {.normalizes_rows = true}};

// Its logarithm. Quantized, "multipliers" takes a code's distance below its row's largest to a
// word with five integer bits, and the output's scale is a power of two.
extern const Family kLogSoftmaxFamily;
inline constexpr Operator kLogSoftmax{
    "log_softmax", &kLogSoftmaxFamily, {OutputRange::kLogProbability}, {.normalizes_rows = true}};
inline constexpr int kExponentIntegerBits = 5;

// The largest distance whose exponent still fits. Beyond it the exponential counts as zero.
OCTAVO_SCALAR int64_t ExponentReach(Multiplier step) {
  return (int64_t{31} << (31 - kExponentIntegerBits)) >> (step.shift > 0 ? step.shift : 0);
}

inline constexpr Attribute<float> kBeta{"beta", AttributeRole::kOptional, 1};

// For 8-bit inputs: entry d is e^(-beta * scale * d) with no integer bits, where d is a code's
// distance below the largest of its row.
inline constexpr ListAttribute<int32_t> kExponentials{"exponentials", AttributeRole::kLowered};
inline constexpr size_t kExponentialCount = 256;

// What one exponential adds to its row's sum, which has 12 integer bits.
OCTAVO_SCALAR int64_t SoftmaxSummand(int32_t exponential) {
  return RoundingShiftRight(exponential, 12);
}

// An exponential's share of its row, in steps of 2^-output_bits.
OCTAVO_SCALAR int64_t SoftmaxShare(int32_t exponential, Reciprocal sum, int output_bits) {
  return RoundingShiftRight(FractionMultiply(sum.fraction, exponential),
                            sum.bits + 11 - output_bits);
}

// For int16 inputs, "table" holds two curves: e^u over [-10, 0], then 1 / (1 + u) over [0, 1].
// "multipliers" takes a distance below the row's largest to the first one's input.
struct WideSoftmax {
  const int16_t* curves;
  Multiplier step;

  OCTAVO_SCALAR int32_t Exponential(int32_t distance) const {
    const int64_t at = int64_t{Rescale(-distance, step)} + INT16_MAX;
    return LookUpCurve(curves, static_cast<int32_t>(Clamp<int64_t>(at, INT16_MIN, INT16_MAX)));
  }
  OCTAVO_SCALAR Reciprocal Invert(int64_t sum) const {
    const int bits = BitLength(sum);
    const int64_t normalized = bits <= 31 ? sum << (31 - bits) : sum >> (bits - 31);
    const int64_t at = Clamp<int64_t>(((normalized + 8192) >> 14) - 98304, INT16_MIN, INT16_MAX);
    return {LookUpCurve(curves + kCurveSamples, static_cast<int32_t>(at)), bits};
  }
  static OCTAVO_SCALAR int32_t Share(int32_t exponential, Reciprocal sum) {
    const int64_t share = RoundingShiftRight(int64_t{exponential} * sum.fraction, sum.bits - 1);
    return static_cast<int32_t>(Clamp<int64_t>(share, 0, INT16_MAX));
  }
};

}  // namespace octavo::ops
