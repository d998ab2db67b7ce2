#include "runtime/strict_math.h"

#include <bit>
#include <limits>
#include <numbers>

#include "runtime/float32_steps.h"
#include "runtime/ops/attention_arithmetic.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

// Within a unit in the last place, or both the same infinity, or both no number.
bool IsNear(float found, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(rounded) || std::isinf(rounded))
    return std::isnan(rounded) ? std::isnan(found) : found == rounded;
  return std::abs(found - exact) <=
         0x1p-23 * std::abs(exact) + std::numeric_limits<float>::denorm_min();
}

TEST_CASE("strict functions are within a unit in the last place, over all floats") {
  struct Function {
    const char* name;
    float (*strict)(float);
    double (*exact)(double);
    float reach = INFINITY;  // Reducing larger angles loses digits.
  };
  const Function functions[] = {
      {"atan", StrictMath::Atan, std::atan},   {"cos", StrictMath::Cos, std::cos, 1e4},
      {"erf", StrictMath::Erf, std::erf},      {"erfc", StrictMath::Erfc, std::erfc},
      {"exp", StrictMath::Exp, std::exp},      {"expm1", StrictMath::Expm1, std::expm1},
      {"log", StrictMath::Log, std::log},      {"log1p", StrictMath::Log1p, std::log1p},
      {"sin", StrictMath::Sin, std::sin, 1e4}, {"sinh", StrictMath::Sinh, std::sinh},
      {"tan", StrictMath::Tan, std::tan, 1e4}, {"tanh", StrictMath::Tanh, std::tanh}};
  for (const auto& [name, strict, exact, reach] : functions) {
    for (const uint64_t stride : {uint64_t{40'009}, uint64_t{1} << 23}) {
      for (uint64_t bits = 0; bits <= UINT32_MAX; bits += stride) {
        const auto x = std::bit_cast<float>(static_cast<uint32_t>(bits));
        if (!(std::abs(x) > reach) && !IsNear(strict(x), exact(x)))
          FAIL(std::string(name), " of ", x, " is ", strict(x));
      }
    }
  }
  for (const float x : {-8.0F, -1.0F, -0.3F, 0.0F, 1e-20F, 0.7F, 1.0F, 9.0F, 1e30F}) {
    for (const float y : {-3.0F, -0.5F, 0.0F, 0.3F, 1.0F, 2.0F, 7.0F})
      CHECK_MESSAGE(IsNear(StrictMath::Pow(x, y), std::pow(double{x}, y)), x, " to the ", y);
  }
}

TEST_CASE("the functions in float32 steps are as near as the manual says") {
  for (int i = -40'000; i <= 40'000; ++i) {
    const float x = static_cast<float>(i) / 2048;
    const double cubic = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
    const double logistic = 1 / (1 + std::exp(-double{x}));
    CAPTURE(x);
    REQUIRE(std::abs(float32_steps::kGeluCurve(x) - x * std::erfc(-x / std::numbers::sqrt2) / 2) <
            2e-4);
    REQUIRE(std::abs(float32_steps::kGeluTanhCurve(x) - x * (1 + std::tanh(cubic)) / 2) < 2e-4);
    REQUIRE(std::abs(float32_steps::Logistic(x) - logistic) < 1e-6 * logistic);
    REQUIRE(std::abs(float32_steps::Tanh(x) - std::tanh(double{x})) < 1e-6);
  }
}

TEST_CASE("an integer attention weight is within 2 parts in 10,000 of its share of the largest") {
  using ops::attention::Weight;
  for (int32_t distance = 0; distance <= INT16_MAX; ++distance) {
    const double exact = Weight(0) * std::exp2(-distance / 2048.0);
    REQUIRE(std::abs(Weight(distance) - exact) <= 0.5 + 2e-4 * exact);
  }
}

}  // namespace
}  // namespace octavo::testing
