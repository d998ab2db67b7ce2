// fmaf for a C library whose own rounds twice, as MinGW's does. The float steps of a quantized
// model have the same bits everywhere only if it rounds once.

#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace octavo {

// The product is exact in double. If the sum is not, it takes the neighbour whose last bit is set,
// and rounding that to float gives what rounding the exact sum would.
inline float FusedMultiplyAdd(float a, float b, float c) {
  const double product = double{a} * b;
  const double sum = product + c;
  const double part = sum - product;
  const double error = (product - (sum - part)) + (c - part);
  const auto bits = std::bit_cast<uint64_t>(sum);
  if (error == 0 || !std::isfinite(sum) || (bits & 1) != 0) return static_cast<float>(sum);
  return static_cast<float>(std::bit_cast<double>((error > 0) == (sum > 0) ? bits + 1 : bits - 1));
}

}  // namespace octavo
