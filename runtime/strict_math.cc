#include "runtime/strict_math.h"

#include "runtime/strict_series.h"

namespace octavo {

float StrictMath::Atan(float x) { return strict_series::Math::Atan(x); }
float StrictMath::Cos(float x) { return strict_series::Math::Cos(x); }
float StrictMath::Erf(float x) { return strict_series::Math::Erf(x); }
float StrictMath::Erfc(float x) { return strict_series::Math::Erfc(x); }
float StrictMath::Exp(float x) { return strict_series::Math::Exp(x); }
float StrictMath::Expm1(float x) { return strict_series::Math::Expm1(x); }
float StrictMath::Log(float x) { return strict_series::Math::Log(x); }
float StrictMath::Log1p(float x) { return strict_series::Math::Log1p(x); }
float StrictMath::Pow(float x, float y) { return strict_series::Math::Pow(x, y); }
float StrictMath::Sin(float x) { return strict_series::Math::Sin(x); }
float StrictMath::Sinh(float x) { return strict_series::Math::Sinh(x); }
float StrictMath::Tan(float x) { return strict_series::Math::Tan(x); }
float StrictMath::Tanh(float x) { return strict_series::Math::Tanh(x); }

}  // namespace octavo
