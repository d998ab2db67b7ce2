// The scalar arithmetic that defines every integer result, for host and device alike.
//
// The bits are those of TensorFlow Lite's reference kernels wherever those are defined; where
// they would overflow, these saturate. A tuned kernel may take another route to the same bits.

#pragma once

#include <cstdint>
#include <limits>

#include "runtime/tensor.h"

// The second is for functions that cannot be constexpr. Neither kind may refer to a constant array
// or object outside itself, which a GPU cannot see, so they make local copies.
#ifdef __CUDACC__
#define OCTAVO_SCALAR __host__ __device__ constexpr
#define OCTAVO_HOST_DEVICE __host__ __device__ inline
#else
#define OCTAVO_SCALAR constexpr
#define OCTAVO_HOST_DEVICE inline
#endif

namespace octavo {

template <typename T>
OCTAVO_SCALAR T Clamp(T value, T low, T high) {
  return value < low ? low : (value > high ? high : value);
}

OCTAVO_SCALAR int32_t SaturateToInt32(int64_t value) {
  return static_cast<int32_t>(Clamp<int64_t>(value, INT32_MIN, INT32_MAX));
}

// A float cut toward zero. NaN gives zero.
template <typename Integer>
OCTAVO_SCALAR Integer SaturatingCast(float value) {
  using Limits = std::numeric_limits<Integer>;
  if (value >= static_cast<float>(Limits::max())) return Limits::max();
  if (value <= static_cast<float>(Limits::min())) return Limits::min();
  return value > static_cast<float>(Limits::min()) ? static_cast<Integer>(value) : 0;
}

// value * 2^shift, for a shift from 0 to 31.
OCTAVO_SCALAR int32_t SaturatingShiftLeft(int32_t value, int shift) {
  return SaturateToInt32(value * (int64_t{1} << shift));
}

// value / 2^shift with halves going away from zero, for a shift from 0 to 62.
OCTAVO_SCALAR int64_t RoundingShiftRight(int64_t value, int shift) {
  if (shift == 0) return value;
  return (value + (int64_t{1} << (shift - 1)) - (value < 0 ? 1 : 0)) >> shift;
}

// numerator / denominator with halves going away from zero, for a positive denominator.
OCTAVO_SCALAR int64_t RoundingDivide(int64_t numerator, int64_t denominator) {
  return (numerator + (numerator < 0 ? -denominator : denominator) / 2) / denominator;
}

// a * b / 2^31 with halves going up: the product of two fixed-point fractions.
OCTAVO_SCALAR int32_t FractionMultiply(int32_t a, int32_t b) {
  return SaturateToInt32((int64_t{a} * b + (int64_t{1} << 30)) >> 31);
}

// The real factor fraction * 2^(shift - 31).
struct Multiplier {
  static constexpr int32_t kMinShift = -31;
  static constexpr int32_t kMaxShift = 31;

  int32_t fraction = 0;
  int32_t shift = 0;

  constexpr double real() const {
    return fraction * 0x1p-62 * static_cast<double>(int64_t{1} << (shift - kMinShift));
  }
  constexpr bool operator==(const Multiplier& other) const {
    return fraction == other.fraction && shift == other.shift;
  }
  constexpr bool operator!=(const Multiplier& other) const { return !(*this == other); }
};

// value * multiplier, rounded twice: once by the fraction and once by the shift.
OCTAVO_SCALAR int32_t Rescale(int32_t value, Multiplier multiplier) {
  if (multiplier.shift > 0) {
    return FractionMultiply(SaturatingShiftLeft(value, multiplier.shift), multiplier.fraction);
  }
  const int32_t product = FractionMultiply(value, multiplier.fraction);
  return static_cast<int32_t>(RoundingShiftRight(product, -multiplier.shift));
}

// Rescale for a value that may exceed 32 bits. One that does not gets exactly Rescale's result.
OCTAVO_SCALAR int32_t RescaleLong(int64_t value, Multiplier multiplier) {
  while (value != SaturateToInt32(value) && multiplier.shift < Multiplier::kMaxShift) {
    value /= 2;
    ++multiplier.shift;
  }
  return Rescale(SaturateToInt32(value), multiplier);
}

// The top 15 bits of a fraction.
OCTAVO_SCALAR int32_t ShortenFraction(int32_t fraction) {
  return static_cast<int32_t>(Clamp<int64_t>((fraction + int64_t{32768}) >> 16, -32768, 32767));
}

// value * multiplier for 48-bit sums: rounded once with halves going up, by a 15-bit fraction.
OCTAVO_SCALAR int32_t RescaleWide(int64_t value, Multiplier multiplier) {
  constexpr int64_t kLimit = int64_t{1} << 47;
  const int64_t product = Clamp(value, -kLimit, kLimit) * ShortenFraction(multiplier.fraction);
  const int shift = 15 - multiplier.shift;
  if (shift <= 0) return SaturatingShiftLeft(SaturateToInt32(product), -shift);
  return SaturateToInt32((product + (int64_t{1} << (shift - 1))) >> shift);
}

// The last step of an integer operator: the output's zero point, then its type's range narrowed
// by any fused activation.
struct OutputCodes {
  int32_t zero_point = 0;
  CodeRange range;

  OCTAVO_SCALAR int32_t ToCode(int64_t value) const {
    return static_cast<int32_t>(Clamp<int64_t>(value + zero_point, range.min, range.max));
  }
};

// Which way a half is rounded. TensorFlow Lite's rule is the first, and ONNX's the second.
enum class Ties : uint8_t { kAwayFromZero, kToEven };

// The code of a real value: one float32 division, rounded to the nearest. NaN gives the lowest
// code. A reciprocal or a double division would each change some results.
OCTAVO_SCALAR int32_t QuantizeValue(float value, float scale, const OutputCodes& codes,
                                    Ties ties = Ties::kAwayFromZero) {
  constexpr float kLimit = 4294967296.0F;  // Past every range, whatever the zero point.
  const float steps = value / scale;
  if (!(steps > -kLimit)) return codes.range.min;
  if (steps >= kLimit) return codes.range.max;
  const auto whole = static_cast<int64_t>(steps);
  const float rest = steps - static_cast<float>(whole);
  // Where a half must stay with `whole`, it takes the next float up to leave it.
  const float enough = ties == Ties::kToEven && whole % 2 == 0 ? 0x1.000002p-1F : 0.5F;
  return codes.ToCode(whole + (rest >= enough ? 1 : 0) - (rest <= -enough ? 1 : 0));
}

OCTAVO_SCALAR float DequantizeValue(int32_t code, float scale, int32_t zero_point) {
  return static_cast<float>(int64_t{code} - zero_point) * scale;
}

}  // namespace octavo
