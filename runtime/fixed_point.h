// Fixed-point functions on 32-bit words, bit for bit those of gemmlowp's fixedpoint.h.
//
// A word with k integer bits stands for value / 2^(31 - k).

#pragma once

#include <cstdint>

#include "runtime/arithmetic.h"

namespace octavo {

// The number of bits that it takes to write `value`.
OCTAVO_SCALAR int BitLength(uint64_t value) {
#ifdef __CUDA_ARCH__
  return 64 - __clzll(static_cast<int64_t>(value));
#else
  return value == 0 ? 0 : 64 - __builtin_clzll(value);
#endif
}

// e^x for x in [-1/4, 0): four Taylor terms around -1/8. No integer bits in or out.
OCTAVO_SCALAR int32_t ExpOfSmallNegative(int32_t value) {
  constexpr int32_t kExpMinusOneEighth = 1895147668;
  constexpr int32_t kOneThird = 715827883;
  const int32_t x = value + (1 << 28);
  const int32_t x2 = FractionMultiply(x, x);
  const auto x4_quarter = static_cast<int32_t>(RoundingShiftRight(FractionMultiply(x2, x2), 2));
  const int32_t tail = FractionMultiply(x4_quarter + FractionMultiply(x2, x), kOneThird);
  const auto series = static_cast<int32_t>(x + RoundingShiftRight(tail + x2, 1));
  return SaturateToInt32(int64_t{kExpMinusOneEighth} +
                         FractionMultiply(kExpMinusOneEighth, series));
}

// e^x for x <= 0 with up to 5 integer bits. The result has none.
OCTAVO_SCALAR int32_t ExpOfNegative(int32_t value, int integer_bits) {
  if (value == 0) return INT32_MAX;
  // e^(-1/4), e^(-1/2), e^-1 ... e^-16
  constexpr int32_t kFactors[] = {1672461947, 1302514674, 790015084, 290630308,
                                  39332535,   720401,     242};
  const int32_t quarter = 1 << (29 - integer_bits);
  const int32_t remainder = (value & (quarter - 1)) - quarter;
  const int32_t quarters = (remainder - value) / quarter;
  int32_t result = ExpOfSmallNegative(SaturatingShiftLeft(remainder, integer_bits));
  for (int bit = 0; bit < integer_bits + 2; ++bit) {
    if (((quarters >> bit) & 1) != 0) result = FractionMultiply(result, kFactors[bit]);
  }
  return result;
}

// 1 / (1 + x) for x in [0, 1), by three Newton steps. No integer bits in or out.
OCTAVO_SCALAR int32_t ReciprocalOfOnePlus(int32_t value) {
  constexpr int32_t k48Over17 = 1515870810;  // Both with two integer bits.
  constexpr int32_t kMinus32Over17 = -1010580540;
  const auto half = static_cast<int32_t>(RoundingShiftRight(int64_t{value} + INT32_MAX, 1));
  int32_t estimate = k48Over17 + FractionMultiply(half, kMinus32Over17);
  for (int step = 0; step < 3; ++step) {
    const int32_t error = (1 << 29) - FractionMultiply(half, estimate);
    estimate += SaturatingShiftLeft(FractionMultiply(estimate, error), 2);
  }
  return SaturatingShiftLeft(estimate, 1);
}

// 1 / value = fraction / 2^(30 + bits)
struct Reciprocal {
  int32_t fraction;
  int bits;  // BitLength(value)
};

OCTAVO_SCALAR Reciprocal ReciprocalOf(uint64_t positive) {
  const int bits = BitLength(positive);
  const uint64_t normalized = bits <= 32 ? positive << (32 - bits) : positive >> (bits - 32);
  return {ReciprocalOfOnePlus(static_cast<int32_t>(normalized - (uint64_t{1} << 31))), bits};
}

// 1 / sqrt(value), by five Newton steps on words with three integer bits.
OCTAVO_SCALAR Multiplier InverseSquareRoot(int64_t value) {
  constexpr int32_t kSquareRootOfHalf = 1518500250;
  if (value <= 1) return {INT32_MAX, 0};
  int shift = 11;
  for (; value >= (1 << 29); value /= 4) ++shift;
  for (; value < (1 << 27); value *= 4) --shift;
  const auto half = static_cast<int32_t>(RoundingShiftRight(value >> 1, 1));
  int32_t x = 1 << 28;
  for (int step = 0; step < 5; ++step) {
    const int32_t cube = SaturatingShiftLeft(FractionMultiply(FractionMultiply(x, x), x), 6);
    x = SaturatingShiftLeft(FractionMultiply(3 << 27, x) - FractionMultiply(half, cube), 3);
  }
  x = FractionMultiply(x, kSquareRootOfHalf);
  return shift < 0 ? Multiplier{SaturatingShiftLeft(x, -shift), 0} : Multiplier{x, -shift};
}

// ln(value) * 2^26, rounded. Each squaring of the mantissa yields one more bit of log2.
OCTAVO_SCALAR int64_t NaturalLogarithm(uint64_t positive) {
  constexpr int64_t kLogOfTwo = 2977044472;  // Times 2^32.
  const int bits = BitLength(positive);
  uint64_t mantissa = bits <= 32 ? positive << (32 - bits) : positive >> (bits - 32);
  int64_t fraction = 0;
  for (int step = 0; step < 30; ++step) {
    mantissa = (mantissa * mantissa) >> 31;
    const auto carry = static_cast<int>(mantissa >> 32);
    mantissa >>= carry;
    fraction = 2 * fraction + carry;
  }
  return RoundingShiftRight((bits - 1) * kLogOfTwo + ((fraction * kLogOfTwo) >> 30), 6);
}

// floor(sqrt(value))
OCTAVO_SCALAR uint64_t SquareRoot(uint64_t value) {
  uint64_t root = 0;
  for (uint64_t bit = uint64_t{1} << 31; bit != 0; bit >>= 1) {
    if ((root + bit) * (root + bit) <= value) root += bit;
  }
  return root;
}

// A function of an int16 value, as 513 samples with straight lines between them.
inline constexpr size_t kCurveSamples = 513;
OCTAVO_SCALAR int32_t LookUpCurve(const int16_t* samples, int32_t value) {
  const int16_t* at = samples + 256 + (value >> 7);
  return at[0] + (((at[1] - at[0]) * (value & 127) + 64) >> 7);
}

}  // namespace octavo
