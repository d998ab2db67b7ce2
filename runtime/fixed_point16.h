// The logistic and tanh on 16-bit words, bit for bit those of gemmlowp's fixedpoint.h.
//
// A word with k integer bits stands for value / 2^(15 - k). Words are held in an int32_t.

#pragma once

#include <cstdint>

#include "runtime/arithmetic.h"

namespace octavo::q15 {

inline constexpr int32_t kOne = INT16_MAX;
inline constexpr int32_t kExpMinusOneEighth = 28918;
inline constexpr int32_t kOneThird = 10923;
inline constexpr int32_t k48Over17 = 23130;  // Both with two integer bits.
inline constexpr int32_t kMinus32Over17 = -15420;

// e^(-1/4), e^(-1/2), e^-1 ... e^-16
OCTAVO_SCALAR int32_t ExpFactor(int index) {
  constexpr int32_t kFactors[] = {25520, 19875, 12055, 4435, 600, 11, 0};
  return kFactors[index];
}

OCTAVO_SCALAR int32_t Saturate(int64_t value) {
  return static_cast<int32_t>(Clamp<int64_t>(value, INT16_MIN, INT16_MAX));
}
OCTAVO_SCALAR int32_t ShiftLeft(int32_t value, int shift) {
  return Saturate(value * (int64_t{1} << shift));
}
OCTAVO_SCALAR int32_t ShiftRight(int32_t value, int shift) {
  return static_cast<int32_t>(RoundingShiftRight(value, shift));
}
// a * b / 2^15 with halves going up, for words that are not both the lowest.
OCTAVO_SCALAR int32_t Multiply(int32_t a, int32_t b) { return (a * b + (1 << 14)) >> 15; }

// e^x for x < 0 with up to 7 integer bits. The result has none.
OCTAVO_SCALAR int32_t ExpOfNegative(int32_t value, int integer_bits) {
  const int32_t quarter = 1 << (13 - integer_bits);
  const int32_t remainder = (value & (quarter - 1)) - quarter;
  const int32_t quarters = (remainder - value) >> (13 - integer_bits);
  if (quarters >= 128) return 0;
  const int32_t x = ShiftLeft(remainder, integer_bits) + (1 << 12);
  const int32_t x2 = Multiply(x, x);
  const int32_t tail = Multiply(ShiftRight(Multiply(x2, x2), 2) + Multiply(x2, x), kOneThird);
  int32_t result =
      Saturate(kExpMinusOneEighth + Multiply(kExpMinusOneEighth, x + ShiftRight(tail + x2, 1)));
  for (int bit = 0; bit < 7; ++bit) {
    if (((quarters >> bit) & 1) != 0) result = Multiply(result, ExpFactor(bit));
  }
  return result;
}

// 2 / (1 + x) for x in [0, 1), by three Newton steps. The result has two integer bits.
OCTAVO_SCALAR int32_t TwoOverOnePlus(int32_t value) {
  const int32_t half = (value + kOne + 1) >> 1;
  int32_t estimate = k48Over17 + Multiply(half, kMinus32Over17);
  for (int step = 0; step < 3; ++step)
    estimate += 4 * Multiply(estimate, (1 << 13) - Multiply(half, estimate));
  return estimate;
}

OCTAVO_SCALAR int32_t Logistic(int32_t value, int integer_bits) {
  if (value == 0) return 1 << 14;
  const int32_t upper =
      ShiftLeft(TwoOverOnePlus(ExpOfNegative(value < 0 ? value : -value, integer_bits)), 1);
  return value > 0 ? upper : kOne - upper;
}

// For up to 6 integer bits.
OCTAVO_SCALAR int32_t Tanh(int32_t value, int integer_bits) {
  if (value == 0) return 0;
  const int32_t upper = ShiftLeft(
      TwoOverOnePlus(ExpOfNegative(value < 0 ? value : -value, integer_bits + 1)) - (1 << 13), 2);
  return value > 0 ? upper : -upper;
}

}  // namespace octavo::q15
