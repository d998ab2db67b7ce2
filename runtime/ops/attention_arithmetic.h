// The scalar steps of attention in integers. For each head:
//
//   1. Each query, all keys together, and all values together are rounded to about 12 bits, under a
//      power of two that their largest magnitude sets. Keys that a mask hides from all rows
//      do not count, so padding changes nothing.
//   2. A score is the product of a query and a key, as a fixed-point power of two, plus its offset
//      from the mask and the bias.
//   3. Its weight is 2^15 * 2^(score - the row's largest). Where the weights add up to over 2^18,
//      all are halved until they do not. So a weight is exact to 2^-16 of the largest or 2^-18 of
//      the sum, however long the row.
//   4. The result is the weighted sum of the values, over the sum of the weights.
//
// Nothing is calibrated but the operands, and all sums are exact in 32 bits.

#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "runtime/fixed_point.h"
#include "runtime/float32_steps.h"
#include "runtime/ops/attention.h"
#include "runtime/ops/row_scales.h"

namespace octavo::ops::attention {

inline constexpr int kProductBits = 29;
inline constexpr int kValueBits = 12;
inline constexpr int kWeightSumBits = 18;
inline constexpr int kScoreFractionBits = 11;
inline constexpr float kScoreUnit = 1.44269504F * (1 << kScoreFractionBits);  // log2(e)

// Scores are within 2^28 and offsets within 2^27, so this one gives a weight of zero.
inline constexpr int32_t kHidden = -(1 << 30);
inline constexpr int32_t kMaxOffset = 1 << 26;  // Of the mask, and of the bias.

// The bits of magnitude for queries and keys of some depth.
struct ProductBits {
  OCTAVO_SCALAR explicit ProductBits(int32_t depth)
      : query((kProductBits - BitLength(depth - 1)) / 2),
        key(std::min(kProductBits - BitLength(depth - 1) - query, 14)) {}

  int query;
  int key;
};

// Rounds gain * x to a multiple of 2^exponent, for floats whose magnitudes have at most the bits
// `peak`. The gain is from 2^-40 to 2^32.
struct FloatRounder {
  OCTAVO_HOST_DEVICE FloatRounder(int32_t peak, float gain, int bits) {
    const auto scaled = BitCast<int32_t>(BitCast<float>(peak) * gain) & INT32_MAX;
    is_finite = scaled < 0x7F800000;
    exponent = std::max<int>((scaled >> 23) - 126, -80) - bits;
    factor = gain * BitCast<float>((127 - exponent) << 23);
  }

  // Of no use unless `is_finite`. The results that it would go into are then NaN.
  OCTAVO_HOST_DEVICE int16_t operator()(float x) const {
    return static_cast<int16_t>(RowQuantizer::Unbiased(std::fma(x, factor, kRoundingBias)));
  }

  bool is_finite;
  int exponent;
  float factor;
};

// The same for codes less their zero point.
struct CodeRounder {
  OCTAVO_SCALAR CodeRounder(int32_t peak, Multiplier gain, int bits)
      : factor(ShortenFraction(gain.fraction)),
        shift(std::max(BitLength(int64_t{peak} * factor) - bits, 1)),
        exponent(gain.shift - 15 + shift) {}

  OCTAVO_SCALAR int16_t operator()(int32_t x) const {
    return static_cast<int16_t>((x * factor + (1 << (shift - 1))) >> shift);
  }

  static constexpr bool is_finite = true;
  int32_t factor;
  int shift;
  int exponent;
};

// The rounder for queries, keys or values of type T, whose largest magnitude is `peak`: a float's
// bits, or a code less its zero point. Floats take the node's `scale`, and codes its `multiplier`.
template <typename T>
OCTAVO_HOST_DEVICE auto RounderFor(AttentionInput role, int32_t peak, ProductBits bits,
                                   [[maybe_unused]] float scale,
                                   [[maybe_unused]] Multiplier multiplier) {
  const bool query = role == kQuery;
  const int own = role == kValue ? int{kValueBits} : (query ? bits.query : bits.key);
  if constexpr (std::is_floating_point_v<T>) {
    return FloatRounder(peak, query ? scale * kScoreUnit : 1, own);
  } else {
    return CodeRounder(peak, query ? multiplier : Multiplier{1 << 30, 1}, own);
  }
}

// How far to shift a product right to make it a score, given that the query's gain has kScoreUnit
// in it. Scores that could pass 2^17 are scaled down to that, which changes their differences by
// less than rounding has.
OCTAVO_SCALAR int ScoreShift(int query_exponent, int key_exponent) {
  return Clamp(-query_exponent - key_exponent, 1, 31);
}

// A float bias, or a float mask less its row's largest, as an offset. NaN gives the lowest.
OCTAVO_HOST_DEVICE int32_t ToOffset(float real) {
  constexpr auto kLimit = static_cast<float>(kMaxOffset);
  const float steps = real * kScoreUnit;
  return static_cast<int32_t>(steps > -kLimit ? std::min(steps, kLimit) : -kLimit);
}

// The same for a bias's code less its zero point.
OCTAVO_SCALAR int32_t ToOffset(int32_t code, Multiplier multiplier) {
  return Clamp(Rescale(code, multiplier), -kMaxOffset, kMaxOffset);
}

// The offset for an entry of a float mask, in a row whose largest is `peak`.
OCTAVO_HOST_DEVICE int32_t MaskOffset(float entry, float peak) {
  return entry - peak > kHidesScores ? ToOffset(entry - peak) : kHidden;
}

// a * b / 2^15 with halves going up.
OCTAVO_SCALAR int32_t MultiplyHalves(int32_t a, int32_t b) { return (a * b + (1 << 14)) >> 15; }

// From the highest, of -2^15 * 2^-x for x from 0 to 1, to one part in 10^4. They are a little short
// of that, so that the largest distance has no weight.
inline constexpr std::array<int16_t, 4> kWeightTerms = {1315, -7596, 22658, -32750};

// For a score that is `distance` below the largest of its row.
OCTAVO_SCALAR int32_t Weight(int32_t distance) {
  distance = std::min<int32_t>(distance, INT16_MAX);
  const int32_t fraction = (distance << (15 - kScoreFractionBits)) & INT16_MAX;
  int32_t series = 0;
  constexpr auto kTerms = kWeightTerms;
  for (const int16_t term : kTerms) series = MultiplyHalves(series, fraction) + term;
  return MultiplyHalves(series, INT16_MIN >> (distance >> kScoreFractionBits));
}
static_assert(Weight(INT16_MAX) == 0);

// Its counterpart where the whole node is in float32 steps.
OCTAVO_HOST_DEVICE float FloatWeight(float score, float peak) {
  return score - peak < kWeightlessScore ? 0 : float32_steps::Exp(score - peak);
}

// How many times to halve the weights of a row: at most 15.
OCTAVO_SCALAR int WeightShift(int64_t sum) { return std::max(BitLength(sum) - kWeightSumBits, 0); }

OCTAVO_SCALAR int32_t Halved(int32_t weight, int shift) {
  return shift == 0 ? weight : MultiplyHalves(weight, 1 << (15 - shift));
}

// What a weighted sum is multiplied by for a float result. `weights` is above zero.
OCTAVO_HOST_DEVICE float OutputFactor(int32_t weights, int value_exponent) {
  return BitCast<float>((127 + value_exponent) << 23) / static_cast<float>(weights);
}

// The same for codes, as a multiplier for Rescale. One that would shift left saturates.
OCTAVO_SCALAR Multiplier OutputMultiplier(int32_t weights, int value_exponent, Multiplier output) {
  const int bits = BitLength(weights) - 1;
  const auto fraction = static_cast<int32_t>((int64_t{output.fraction} << bits) / weights);
  const int shift = output.shift + value_exponent - bits;
  return shift > 0 ? Multiplier{INT32_MAX, 0} : Multiplier{fraction, std::max(shift, -31)};
}

// What a mask does to one query.
struct MaskedRow {
  int32_t end;              // The keys from this one on are hidden. With 0 the result is zero.
  bool is_uniform = false;  // Neither the query nor the bias counts.
};

// Each writes the offsets of `count` keys.
inline MaskedRow ReadMask(const uint8_t* mask, int32_t count, EmptyRows empty, int32_t* offsets) {
  int32_t end = count;
  while (end > 0 && mask[end - 1] == 0) --end;
  if (end == 0 && empty != EmptyRows::kZero) {
    std::fill_n(offsets, count, 0);
    return {count, empty == EmptyRows::kUniform};
  }
  for (int32_t i = 0; i < count; ++i) offsets[i] = mask[i] != 0 ? 0 : kHidden;
  return {end};
}

inline MaskedRow ReadMask(const float* mask, int32_t count, int32_t* offsets) {
  float peak = -INFINITY;
  for (int32_t i = 0; i < count; ++i) peak = mask[i] > peak ? mask[i] : peak;
  int32_t end = 0;
  for (int32_t i = 0; i < count; ++i) {
    offsets[i] = MaskOffset(mask[i], peak);
    end = offsets[i] != kHidden ? i + 1 : end;
  }
  return {end, peak <= kAbsorbsScores};
}

}  // namespace octavo::ops::attention
