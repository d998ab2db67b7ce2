// Elementary functions that give the same bits on every machine, for nodes that are "strict".
//
// Each is a fixed sequence of IEEE operations on doubles, rounded to float at the end. That is
// within one unit in the last place. A maths library is faster, but no two agree on every value.

#pragma once

#include <array>
#include <cmath>

namespace octavo {

struct StrictMath {
  // Of the series in Exp. kernels/cpu/simd/rows.h takes the same steps on vectors.
  static constexpr std::array<double, 10> kExpTerms = {
      1.0 / 3628800, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040, 1.0 / 720,
      1.0 / 120,     1.0 / 24,     1.0 / 6,     1.0 / 2,    1};

  static float Atan(float x);
  static float Cos(float x);
  static float Erf(float x);
  static float Erfc(float x);
  static float Exp(float x);
  static float Expm1(float x);
  static float Log(float x);
  static float Log1p(float x);
  static float Pow(float x, float y);
  static float Sin(float x);
  static float Sinh(float x);
  static float Tan(float x);
  static float Tanh(float x);
};

// The same names for the maths library's functions, so that a formula is written once for both.
struct LibraryMath {
  static float Atan(float x) { return std::atan(x); }
  static float Cos(float x) { return std::cos(x); }
  static float Erf(float x) { return std::erf(x); }
  static float Erfc(float x) { return std::erfc(x); }
  static float Exp(float x) { return std::exp(x); }
  static float Expm1(float x) { return std::expm1(x); }
  static float Log(float x) { return std::log(x); }
  static float Log1p(float x) { return std::log1p(x); }
  static float Sin(float x) { return std::sin(x); }
  static float Sinh(float x) { return std::sinh(x); }
  static float Tan(float x) { return std::tan(x); }
  static float Tanh(float x) { return std::tanh(x); }
};

}  // namespace octavo
