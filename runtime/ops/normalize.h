// Normalization of each row, along the last axis.

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "runtime/fixed_point.h"
#include "runtime/ops/common.h"

namespace octavo::ops {

// x / max(sqrt(sum(x^2)), 1e-6). Quantized, the output's codes span [-1, 1).
extern const Family kL2NormalizeFamily;
inline constexpr Operator kL2Normalize{"l2_normalize",
                                       &kL2NormalizeFamily,
                                       {OutputRange::kSignedUnit},
                                       {.normalizes_rows = true, .ignores_row_scale = true}};

// (x - mean) / sqrt(variance + epsilon) * gain + offset, where the second and third inputs are
// float vectors. Quantized, they are constants, and reach the kernel as lowered attributes.
extern const Family kLayerNormFamily;
inline constexpr int kNormGain = 1, kNormOffset = 2;
inline constexpr Operator kLayerNorm{
    "layer_norm",
    &kLayerNormFamily,
    {.output = OutputRange::kMeasured, .first_parameter = kNormGain},
    {.normalizes_rows = true, .ignores_row_scale = true}};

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

  // The output's code, given the element's entries of "multipliers" and "offsets".
  OCTAVO_SCALAR int32_t Normalize(int32_t code, Multiplier gain, int32_t offset,
                                  const OutputCodes& codes) const {
    const int64_t fine = int64_t{Rescale((*this)(code), gain)} + offset;
    return codes.ToCode(RoundingShiftRight(fine, kOffsetBits));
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

// The layer norm of one float row, with sums in double.
class DoubleLayerNorm {
 public:
  OCTAVO_HOST_DEVICE DoubleLayerNorm(Span<const float> row, float epsilon, bool rms) {
    const auto length = static_cast<double>(row.size());
    double variance = 0;
    for (const float value : row) mean_ += value;
    mean_ = rms ? 0 : mean_ / length;
    for (const float value : row) variance += (value - mean_) * (value - mean_);
    inverse_ = 1 / std::sqrt(variance / length + epsilon);
  }

  OCTAVO_HOST_DEVICE float operator()(float value, float gain, float offset) const {
    return static_cast<float>((value - mean_) * inverse_) * gain + offset;
  }

 private:
  double mean_ = 0;
  double inverse_;
};

// The same under "float32_steps".
struct Float32LayerNorm {
  // `sum_of` is float32_steps::Sum, or another way to its bits.
  template <typename SumOf>
  static OCTAVO_HOST_DEVICE Float32LayerNorm Of(const float* row, int32_t count, float epsilon,
                                                bool rms, const SumOf& sum_of) {
    const float share = 1 / static_cast<float>(count);
    const float centre =
        rms ? 0 : share * sum_of(count, [&](float sum, int32_t i) { return sum + row[i]; });
    const float squares = sum_of(count, [&](float sum, int32_t i) {
      return std::fma(row[i] - centre, row[i] - centre, sum);
    });
    return {centre, 1 / std::sqrt(share * squares + epsilon)};
  }

  OCTAVO_HOST_DEVICE float operator()(float value, float gain, float offset) const {
    return std::fma((value - mean) * inverse, gain, offset);
  }

  float mean;
  float inverse;
};

// What `l2_normalize` divides a float row by.
OCTAVO_HOST_DEVICE float L2Norm(Span<const float> row) {
  float sum = 0;
  for (const float value : row) sum += value * value;
  return std::max(std::sqrt(sum), 1e-6F);
}

// `l2_normalize` on one row's codes less their zero point. The results lack the output's.
class L2Normalizer {
 public:
  // The output's scale goes into the operand for uint8, and into the multiplier otherwise.
  OCTAVO_SCALAR L2Normalizer(int64_t sum_of_squares, DataType type)
      : inverse_(InverseSquareRoot(sum_of_squares)), gain_(type == DataType::kUInt8 ? 128 : 1) {
    if (gain_ == 1) inverse_.shift += type == DataType::kInt16 ? 15 : 7;
  }

  OCTAVO_SCALAR int32_t operator()(int32_t code) const { return Rescale(code * gain_, inverse_); }

 private:
  Multiplier inverse_;
  int32_t gain_;
};

}  // namespace octavo::ops
