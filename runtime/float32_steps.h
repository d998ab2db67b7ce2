// Float functions whose every step is one IEEE operation on float32, in an order that vectors of
// any width can follow. Nodes with the attribute "float32_steps" use them. They are less exact than
// those of strict_math.h, and tens of times as fast. kernels/cpu/simd/arithmetic.h has their twins.

#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "runtime/arithmetic.h"

namespace octavo::float32_steps {

// Element i of a row is added to partial sum i % kPartialSums. The upper half of those is then
// added to the lower, until one is left.
inline constexpr int kPartialSums = 32;

// `add(sum, i)` gives a partial sum with element i added.
template <typename Add>
float Sum(int32_t count, const Add& add) {
  std::array<float, kPartialSums> sums = {};
  for (int32_t i = 0; i < count; ++i) sums[i % kPartialSums] = add(sums[i % kPartialSums], i);
  for (int half = kPartialSums / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) sums[i] += sums[i + half];
  }
  return sums[0];
}

// e^x to about one part in 10^7, for x from -87 to 88; outside those it stays at their values.
struct ExpSeries {
  static constexpr float kToInteger = 0x1.8p23F;
  static constexpr float kLog2E = 1.44269504F;
  static constexpr float kLn2High = 0.693359375F;
  static constexpr float kLn2Excess = 2.12194440e-4F;
  static constexpr std::array<float, 8> kTerms = {1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24,
                                                  1.0F / 6,    0.5F,       1.0F,       1.0F};
};

OCTAVO_HOST_DEVICE float Exp(float x) {
  if (std::isnan(x)) return x;
  x = Clamp(x, -87.0F, 88.0F);
  const float biased = std::fma(x, ExpSeries::kLog2E, ExpSeries::kToInteger);
  const float n = biased - ExpSeries::kToInteger;
  const float r = std::fma(n, ExpSeries::kLn2Excess, std::fma(n, -ExpSeries::kLn2High, x));
  float series = 0;
  constexpr auto kTerms = ExpSeries::kTerms;
  for (const float term : kTerms) series = std::fma(series, r, term);
  return series * BitCast<float>((BitCast<uint32_t>(biased) + 127) << 23);
}

OCTAVO_HOST_DEVICE float Logistic(float x) { return 1 / (1 + Exp(-x)); }

OCTAVO_HOST_DEVICE float Silu(float x) { return x < -87 ? 0 : x * Logistic(x); }

// Near zero the quotient would cancel, so a series serves there.
OCTAVO_HOST_DEVICE float Tanh(float x) {
  const float square = x * x;
  if (square < 0.03F)
    return x + x * square * (-1.0F / 3 + square * (2.0F / 15 - square * (17.0F / 315)));
  return 1 - 2 / (1 + Exp(x + x));
}

// x * (1/2 + x * P(x^2)), where the second factor stays at 0 and 1 from -limit and limit on. The
// terms, from the highest, are a minimax fit that is within 0.0002 of each kind of GELU.
struct GeluCurve {
  float limit;
  std::array<float, 7> terms;

  OCTAVO_HOST_DEVICE float operator()(float x) const {
    const float above = x < -limit ? -limit : x;
    const float within = above > limit ? limit : above;
    float series = terms[0];
    for (size_t i = 1; i < terms.size(); ++i) series = std::fma(series, within * within, terms[i]);
    return above * std::fma(series, within, 0.5F);
  }
};
inline constexpr GeluCurve kGeluCurve{
    4,
    {2.2588213e-08F, -1.5888274e-06F, 4.77638927e-05F, -0.00081218754F, 0.00876369135F,
     -0.0645544131F, 0.397870267F}};
inline constexpr GeluCurve kGeluTanhCurve{
    3.875F,
    {2.8726656e-08F, -1.89860339e-06F, 5.38367869e-05F, -0.000869824396F, 0.00902795434F,
     -0.0650329004F, 0.398009398F}};

// The functions of one element that have such steps.
enum class Function : uint8_t { kNone, kGelu, kGeluTanh, kLogistic, kSilu, kTanh };

OCTAVO_HOST_DEVICE float Apply(Function function, float x) {
  constexpr GeluCurve kExact = kGeluCurve;
  constexpr GeluCurve kByTanh = kGeluTanhCurve;
  switch (function) {
    case Function::kGelu: return kExact(x);
    case Function::kGeluTanh: return kByTanh(x);
    case Function::kLogistic: return Logistic(x);
    case Function::kSilu: return Silu(x);
    case Function::kTanh: return Tanh(x);
    default: return x;
  }
}

}  // namespace octavo::float32_steps
