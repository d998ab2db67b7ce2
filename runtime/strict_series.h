// The steps behind StrictMath, in a header so that a GPU can take them too. Code for a CPU calls
// StrictMath, which holds the one compiled copy.

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "runtime/arithmetic.h"
#include "runtime/cxx17.h"
#include "runtime/strict_math.h"

namespace octavo::strict_series {

inline constexpr double kPi = 3.14159265358979323846;
inline constexpr double kInverseSqrtPi = 0.56418958354775628695;
inline constexpr double kSqrt2 = 1.41421356237309504880;
inline constexpr double kLn2 = 0.69314718055994530942;
inline constexpr double kLog2E = 1.44269504088896340736;

// e^x - 1 by its Taylor series, for |x| up to ln(2) / 2.
OCTAVO_HOST_DEVICE double SmallExpm1(double x) {
  double sum = 0;
  constexpr auto kTerms = StrictMath::kExpTerms;
  for (const double term : kTerms) sum = (sum + term) * x;
  return sum;
}

OCTAVO_HOST_DEVICE double WideExp(double x) {
  if (std::isnan(x)) return x;
  x = std::clamp(x, -300.0, 300.0);  // Past the range of a float.
  const auto power = static_cast<int64_t>(x * kLog2E + (x < 0 ? -0.5 : 0.5));
  return (1 + SmallExpm1(x - static_cast<double>(power) * kLn2)) *
         BitCast<double>((power + 1023) << 52);
}

OCTAVO_HOST_DEVICE double WideExpm1(double x) {
  return std::abs(x) < kLn2 / 2 ? SmallExpm1(x) : WideExp(x) - 1;
}

// x + sign x^3 / 3 + x^5 / 5 + sign x^7 / 7..., for |x| up to 0.2: atanh, or with -1 atan.
OCTAVO_HOST_DEVICE double OddSeries(double x, double sign) {
  constexpr double kTerms[] = {1.0 / 15, 1.0 / 13, 1.0 / 11, 1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3, 1};
  double sum = 0;
  for (const double term : kTerms) sum = sum * (sign * x * x) + term;
  return sum * x;
}

OCTAVO_HOST_DEVICE double WideLog(double x) {
  if (x == 0) return -INFINITY;
  if (!(x > 0)) return NAN;
  if (std::isinf(x)) return x;
  // x = 2^power * m, with m from the root of a half to the root of two.
  const auto bits = BitCast<int64_t>(x);
  const int64_t power = (bits - BitCast<int64_t>(kSqrt2 / 2)) >> 52;
  const auto m = BitCast<double>(bits - (power << 52));
  return static_cast<double>(power) * kLn2 + 2 * OddSeries((m - 1) / (m + 1), 1);
}

// The Taylor series of the cosine, or with `power` 1 the sine. The remainder is exact.
OCTAVO_HOST_DEVICE double Wave(double x, int power) {
  x = std::remainder(x, 2 * kPi);
  double sum = 1;
  for (int n = 28 + power; n > 1; n -= 2) sum = 1 - sum * x * x / (n * (n - 1));
  return power == 1 ? sum * x : sum;
}

inline constexpr double kErfSeriesEnd = 2.5;

OCTAVO_HOST_DEVICE double SmallErf(double x) {
  double term = x;
  double sum = x;
  for (int n = 3; std::abs(term) > 1e-13 * std::abs(sum); n += 2) sum += term *= 2 * x * x / n;
  return 2 * kInverseSqrtPi * WideExp(-x * x) * sum;
}

// Laplace's continued fraction.
OCTAVO_HOST_DEVICE double LargeErfc(double x) {
  double fraction = x;
  for (int n = 24; n > 0; --n) fraction = x + 0.5 * n / fraction;
  return kInverseSqrtPi * WideExp(-x * x) / fraction;
}

OCTAVO_HOST_DEVICE float Narrow(double x) { return static_cast<float>(x); }

struct Math {
  static OCTAVO_HOST_DEVICE float Atan(float x) {
    double tangent = std::clamp<double>(x, -1e30, 1e30);
    for (int halving = 0; halving < 3; ++halving) tangent /= 1 + std::sqrt(1 + tangent * tangent);
    return Narrow(8 * OddSeries(tangent, -1));
  }

  static OCTAVO_HOST_DEVICE float Cos(float x) { return Narrow(Wave(x, 0)); }

  static OCTAVO_HOST_DEVICE float Erf(float x) {
    return Narrow(std::abs(x) < kErfSeriesEnd ? SmallErf(x)
                                              : std::copysign(1 - LargeErfc(std::abs(x)), x));
  }

  static OCTAVO_HOST_DEVICE float Erfc(float x) {
    if (std::abs(x) < kErfSeriesEnd) return Narrow(1 - SmallErf(x));
    return Narrow(x > 0 ? LargeErfc(x) : 2 - LargeErfc(-x));
  }

  static OCTAVO_HOST_DEVICE float Exp(float x) { return Narrow(WideExp(x)); }

  static OCTAVO_HOST_DEVICE float Expm1(float x) { return Narrow(WideExpm1(x)); }

  static OCTAVO_HOST_DEVICE float Log(float x) { return Narrow(WideLog(x)); }

  static OCTAVO_HOST_DEVICE float Log1p(float x) {
    return Narrow(std::abs(x) < 0.25 ? 2 * OddSeries(x / (2.0 + x), 1) : WideLog(1.0 + x));
  }

  static OCTAVO_HOST_DEVICE float Pow(float x, float y) {
    if (y == 0 || x == 1) return 1;
    if (x < 0 && std::floor(y) != y) return NAN;
    const float size = Narrow(WideExp(y * WideLog(std::abs(x))));
    return std::signbit(x) && std::abs(std::remainder(y, 2.0)) == 1 ? -size : size;
  }

  static OCTAVO_HOST_DEVICE float Sin(float x) { return Narrow(Wave(x, 1)); }

  static OCTAVO_HOST_DEVICE float Sinh(float x) {
    return Narrow((WideExpm1(x) - WideExpm1(-x)) / 2);
  }

  static OCTAVO_HOST_DEVICE float Tan(float x) { return Narrow(Wave(x, 1) / Wave(x, 0)); }

  static OCTAVO_HOST_DEVICE float Tanh(float x) {
    const double rise = WideExpm1(2.0 * x);
    return Narrow(rise / (rise + 2));
  }
};

}  // namespace octavo::strict_series
