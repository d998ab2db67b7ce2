// IEEE half precision, which files hold and Octavo never computes in.

#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

namespace octavo {

inline float HalfToFloat(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int mantissa = bits & 1023;
  float magnitude = exponent == 0 ? std::ldexp(static_cast<float>(mantissa), -24)
                                  : std::ldexp(static_cast<float>(mantissa + 1024), exponent - 25);
  if (exponent == 31) {
    magnitude = mantissa == 0 ? std::numeric_limits<float>::infinity()
                              : std::numeric_limits<float>::quiet_NaN();
  }
  return (bits >> 15) != 0 ? -magnitude : magnitude;
}

// To the nearest, with halves going to even.
inline uint16_t FloatToHalf(float value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const float magnitude = std::abs(value);
  if (!(magnitude < 65520))
    return static_cast<uint16_t>(sign | (std::isnan(value) ? 0x7E00 : 0x7C00));
  const int exponent = magnitude < 0x1p-14F ? -14 : std::ilogb(magnitude);
  const auto mantissa = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return static_cast<uint16_t>(sign | (((exponent + 14) << 10) + mantissa));
}

}  // namespace octavo
