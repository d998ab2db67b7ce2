// The scalar arithmetic of runtime/arithmetic.h, on vectors.

#pragma once

#include "kernels/cpu/simd/lanes.h"

namespace octavo::simd {

// Loads one vector's worth of codes as words.
template <typename V, typename Code>
OCTAVO_INLINE typename V::I32 LoadCodes(const Code* codes) {
  return V::Widen(codes);
}

// FractionMultiply, for operands that are not both the lowest word.
template <typename V>
OCTAVO_INLINE typename V::I32 MultiplyFractions(typename V::I32 a, typename V::I32 b) {
  constexpr uint64_t kHalf = uint64_t{1} << 30;
  const auto even = V::MultiplyEvenSigned(a, b) + kHalf;
  const auto odd = V::MultiplyEvenSigned(V::OddToEven(a), V::OddToEven(b)) + kHalf;
  return V::HighWords(even + even, odd + odd);
}

// RoundingShiftRight by 0 to 31 bits, which cannot overflow.
template <typename V, typename Shift>
OCTAVO_INLINE typename V::I32 ShiftRightRounding(typename V::I32 value, Shift shift) {
  using I32 = typename V::I32;
  const I32 mask = (I32)(((typename V::U32{} + 1) << (typename V::U32)(I32{} + shift)) - 1);
  return (value >> shift) - ((value & mask) > (mask >> 1) - (value >> 31));
}

// Rescale, for a fraction that is not negative and values whose left shift fits.
template <typename V>
struct VectorMultiplier {
  using I32 = typename V::I32;

  static constexpr bool Fits(Multiplier multiplier, int value_bits) {
    return multiplier.fraction >= 0 && value_bits + std::max(multiplier.shift, 0) <= 31;
  }

  OCTAVO_INLINE explicit VectorMultiplier(Multiplier multiplier, int headroom = 0)
      : fraction(I32{} + multiplier.fraction),
        left(std::max(multiplier.shift, 0) + headroom),
        right(std::max(-multiplier.shift, 0)) {}

  OCTAVO_INLINE I32 operator()(I32 value) const {
    return ShiftRightRounding<V>(
        MultiplyFractions<V>((I32)((typename V::U32)value << left), fraction), right);
  }

  I32 fraction;
  int left;
  int right;
};

// Stores four vectors of results, with the zero point and the clamp.
template <typename V, typename Code>
struct CodeWriter {
  using I32 = typename V::I32;
  static constexpr Epilogue kEpilogue = sizeof(Code) == 1 ? Epilogue::kNarrow : Epilogue::kWide;
  static constexpr int kElements = 4 * V::kLanes;

  static constexpr OutputStage StageFor(const OutputCodes& codes) {
    constexpr int32_t kToSigned = std::is_unsigned_v<Code> ? 128 : 0;
    return {.flip = kToSigned,
            .zero_point = static_cast<int16_t>(codes.zero_point - kToSigned),
            .min = static_cast<int16_t>(codes.range.min - kToSigned),
            .max = static_cast<int16_t>(codes.range.max - kToSigned)};
  }
  static constexpr bool Fits(const OutputCodes& codes) {
    return sizeof(Code) == 1 || codes.zero_point == 0;
  }

  OCTAVO_INLINE explicit CodeWriter(const OutputCodes& codes) : epilogue(StageFor(codes)) {}

  OCTAVO_INLINE void operator()(const I32* values, Code* to, int count) const {
    auto* bytes = reinterpret_cast<std::byte*>(to);
    if constexpr (sizeof(Code) == 1) {
      StoreUpTo<V>(bytes,
                   V::OrderBytes(epilogue.ToBytes(values[0], values[1], values[2], values[3])),
                   count);
    } else {
      StoreUpTo<V>(bytes, V::OrderHalves(epilogue.ToHalves(values[0], values[1])), 2 * count);
      StoreUpTo<V>(bytes + V::kBytes, V::OrderHalves(epilogue.ToHalves(values[2], values[3])),
                   2 * count - V::kBytes);
    }
  }

  VectorEpilogue<V, kEpilogue> epilogue;
};

// Reads blocks of four vectors from a row. A short last block, or a broadcast value, comes from a
// copy.
template <typename V, typename T>
class BlockReader {
 public:
  static constexpr int kElements = 4 * V::kLanes;

  OCTAVO_INLINE BlockReader(const T* row, int32_t step, int32_t length)
      : row_(row), whole_(step == 0 ? 0 : length - kElements + 1) {
    if (step == 0) {
      std::fill_n(copy_, kElements, *row);
    } else if (length % kElements != 0) {
      std::fill_n(copy_, kElements, T{});
      std::copy_n(row + length / kElements * kElements, length % kElements, copy_);
    }
  }
  OCTAVO_INLINE const T* operator[](int32_t at) const { return at < whole_ ? row_ + at : copy_; }

 private:
  const T* row_;
  int32_t whole_;
  T copy_[kElements];
};

// The integers in floats to which ops::kRoundingBias was added.
template <typename V>
OCTAVO_INLINE typename V::I32 Unbiased(typename V::F32 biased) {
  return (typename V::I32)((typename V::U32)biased - std::bit_cast<uint32_t>(ops::kRoundingBias));
}

// This and the functions of the same names below are those of runtime/float32_steps.h.
template <typename V>
OCTAVO_INLINE typename V::F32 Exponential(typename V::F32 x) {
  using F32 = typename V::F32;
  using Series = float32_steps::ExpSeries;
  x = V::ClampFloats(x, F32{} - 87, F32{} + 88);
  const F32 biased = V::MultiplyAdd(F32{} + Series::kToInteger, x, F32{} + Series::kLog2E);
  const F32 n = biased - Series::kToInteger;
  const F32 r =
      V::MultiplyAdd(V::MultiplyAdd(x, n, F32{} - Series::kLn2High), n, F32{} + Series::kLn2Excess);
  F32 series = F32{} + Series::kTerms[0];
  constexpr size_t kCount = std::size(Series::kTerms);
  OCTAVO_UNROLL
  for (size_t i = 1; i < kCount; ++i) series = V::MultiplyAdd(F32{} + Series::kTerms[i], series, r);
  return series * (F32)(((typename V::U32)biased + 127) << 23);
}

template <typename V>
OCTAVO_INLINE typename V::F32 Logistic(typename V::F32 x) {
  return 1 / (1 + Exponential<V>(-x));
}

template <typename V>
OCTAVO_INLINE typename V::F32 Silu(typename V::F32 x) {
  return x < -87 ? typename V::F32{} : x * Logistic<V>(x);
}

// The share of a standard normal distribution below x, to within 10^-7: formula 7.1.26 of
// Abramowitz and Stegun's Handbook of Mathematical Functions.
template <typename V>
OCTAVO_INLINE typename V::F32 NormalDistribution(typename V::F32 x) {
  using F32 = typename V::F32;
  const F32 t = 1 / V::MultiplyAdd(F32{} + 1, x < 0 ? -x : x, F32{} + 0.3275911F * 0.70710678F);
  F32 series = F32{} + 1.061405429F / 2;
  for (const float term : {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F})
    series = V::MultiplyAdd(F32{} + term / 2, series, t);
  const F32 exponent = -0.5F * x * x;
  const F32 tail =
      exponent < -60 ? F32{} : series * t * Exponential<V>(exponent < -60 ? F32{} : exponent);
  return x < 0 ? tail : 1 - tail;
}

// Near zero the quotient would cancel, so a series serves there.
template <typename V>
OCTAVO_INLINE typename V::F32 Tanh(typename V::F32 x) {
  const auto square = x * x;
  const auto small = x + x * square * (-1.0F / 3 + square * (2.0F / 15 - square * (17.0F / 315)));
  return square < 0.03F ? small : 1 - 2 / (1 + Exponential<V>(x + x));
}

// The vectors take each step together, since one alone would wait for its last.
template <typename V, int kCount>
OCTAVO_INLINE void ApplyGeluCurve(const float32_steps::GeluCurve& curve,
                                  typename V::F32 (&x)[kCount]) {
  using F32 = typename V::F32;
  F32 within[kCount];
  F32 series[kCount];
  OCTAVO_UNROLL
  for (int j = 0; j < kCount; ++j) {
    x[j] = V::AtLeast(x[j], F32{} - curve.limit);
    within[j] = V::AtMost(x[j], F32{} + curve.limit);
    series[j] = F32{} + curve.terms[0];
  }
  constexpr size_t kTerms = std::tuple_size_v<decltype(curve.terms)>;
  OCTAVO_UNROLL
  for (size_t i = 1; i < kTerms; ++i) {
    OCTAVO_UNROLL
    for (int j = 0; j < kCount; ++j)
      series[j] = V::MultiplyAdd(F32{} + curve.terms[i], series[j], within[j] * within[j]);
  }
  OCTAVO_UNROLL
  for (int j = 0; j < kCount; ++j) x[j] *= V::MultiplyAdd(F32{} + 0.5F, series[j], within[j]);
}

// float32_steps::Apply.
template <typename V, int kCount>
OCTAVO_INLINE void ApplyInSteps(float32_steps::Function function, typename V::F32 (&x)[kCount]) {
  using enum float32_steps::Function;
  if (function == kNone) return;
  if (function == kGelu) return ApplyGeluCurve<V>(float32_steps::kGeluCurve, x);
  if (function == kGeluTanh) return ApplyGeluCurve<V>(float32_steps::kGeluTanhCurve, x);
  OCTAVO_UNROLL
  for (auto& value : x)
    value = function == kSilu ? Silu<V>(value)
                              : (function == kTanh ? Tanh<V>(value) : Logistic<V>(value));
}

}  // namespace octavo::simd
