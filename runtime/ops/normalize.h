// Normalization of each row, along the last axis.

#pragma once

#include <cstdint>

#include "runtime/fixed_point.h"
#include "runtime/ops/common.h"

namespace octavo::ops {

// x / max(sqrt(sum(x^2)), 1e-6). Quantized, the output's codes span [-1, 1).
extern const Family kL2NormalizeFamily;
inline constexpr Operator kL2Normalize{
    "l2_normalize", &kL2NormalizeFamily, {OutputRange::kSignedUnit}, {.normalizes_rows = true}};

// (x - mean) / sqrt(variance + epsilon) * gain + offset, where the second and third inputs are
// float vectors. Quantized, they are constants, and reach the kernel as lowered attributes.
extern const Family kLayerNormFamily;
inline constexpr int kNormGain = 1, kNormOffset = 2;
inline constexpr Operator kLayerNorm{
    "layer_norm",
    &kLayerNormFamily,
    {.output = OutputRange::kMeasured, .first_parameter = kNormGain},
    {.normalizes_rows = true}};

inline constexpr Attribute<float> kEpsilon{"epsilon", AttributeRole::kRequired};
// True takes the mean as zero, which makes it a root-mean-square norm.
inline constexpr Attribute<bool> kRms{"rms", AttributeRole::kOptional};
// Each offset, in 256ths of an output step.
inline constexpr ListAttribute<int32_t> kOffsets{"offsets", AttributeRole::kLowered};
// Epsilon times (row length / input scale)^2, as value * 2^shift.
inline constexpr ListAttribute<int32_t> kVarianceFloor{"variance_floor", AttributeRole::kLowered,
                                                       2};
// Keeps the integer sums within 64 bits.
inline constexpr int32_t kMaxQuantizedNormLength = 32768;

// Standardizes the codes of one row, with exact sums. Under "rms" they are less their zero point,
// which for int16 is 0, and their sum counts as 0. "multipliers" then takes each result to
// 256ths of an output step.
class Standardizer {
 public:
  static constexpr int kFractionBits = 16;
  static constexpr int kOffsetBits = 8;

  OCTAVO_SCALAR Standardizer(int64_t length, int64_t sum, int64_t sum_of_squares,
                             int64_t variance_floor)
      : length_(length), sum_(sum) {
    const int64_t spread = length * sum_of_squares - sum * sum + variance_floor;
    const auto positive = static_cast<uint64_t>(spread < 1 ? 1 : spread);
    const int gain = (62 - BitLength(positive)) / 2;  // Brings the root to 31 bits.
    inverse_ = static_cast<int64_t>((uint64_t{1} << 61) / SquareRoot(positive << (2 * gain)));
    shift_ = 61 - gain - kFractionBits;
  }

  OCTAVO_SCALAR int32_t operator()(int32_t code) const {
    return SaturateToInt32(RoundingShiftRight((length_ * code - sum_) * inverse_, shift_));
  }

  // For kernels that take the same steps on vectors. The inverse is at most 2^31.
  int64_t sum() const { return sum_; }
  int64_t inverse() const { return inverse_; }
  int shift() const { return shift_; }

 private:
  int64_t length_;
  int64_t sum_;
  int64_t inverse_ = 0;
  int shift_ = 0;
};

}  // namespace octavo::ops
