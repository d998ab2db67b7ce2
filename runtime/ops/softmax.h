// Softmax along the last axis: e^(beta * x) over the sum of its row.

#pragma once

#include <cstdint>

#include "runtime/fixed_point.h"
#include "runtime/operator.h"

namespace octavo::ops {

extern const Family kSoftmaxFamily;
extern const Operator kSoftmax;

// 1 when absent.
inline constexpr AttributeSpec kBeta{"beta", AttributeType::kFloats, 1, AttributeRole::kOptional};

// For 8-bit inputs: entry d is e^(-beta * scale * d) with no integer bits, where d is a code's
// distance below the largest of its row.
inline constexpr AttributeSpec kExponentials{"exponentials", AttributeType::kInts,
                                             AttributeSpec::kAnyCount, AttributeRole::kLowered};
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

}  // namespace octavo::ops
