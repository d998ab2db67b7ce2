// Our scalar arithmetic against gemmlowp's.

#include <gemmlowp/fixedpoint/fixedpoint.h>

#include <random>

#include "runtime/fixed_point.h"
#include "runtime/fixed_point16.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

template <typename Word, int kIntegerBits>
using Fixed = gemmlowp::FixedPoint<Word, kIntegerBits>;

TEST_CASE("32-bit fixed point has gemmlowp's bits") {
  std::mt19937 random(0);
  int wrong = 0;
  for (int i = 0; i < 200'000; ++i) {
    const auto word = [&] {
      return i % 7 == 0 ? INT32_MIN : static_cast<int32_t>(random()) >> random() % 32;
    };
    const int32_t a = word();
    const int32_t b = word();
    const int shift = i % 32;
    const int32_t negative = a > 0 ? -a : a;
    wrong += FractionMultiply(a, b) != gemmlowp::SaturatingRoundingDoublingHighMul(a, b);
    wrong += RoundingShiftRight(a, shift) != gemmlowp::RoundingDivideByPOT(a, shift);
    if (a == INT32_MIN) continue;
    wrong += ExpOfNegative(negative, 5) !=
             exp_on_negative_values(Fixed<int32_t, 5>::FromRaw(negative)).raw();
    wrong += ReciprocalOfOnePlus(-negative) !=
             one_over_one_plus_x_for_x_in_0_1(Fixed<int32_t, 0>::FromRaw(-negative)).raw();
  }
  CHECK(wrong == 0);
}

TEST_CASE("the 16-bit logistic and tanh have gemmlowp's bits for every input") {
  int wrong = 0;
  for (int32_t value = INT16_MIN; value <= INT16_MAX; ++value) {
    const auto raw = static_cast<int16_t>(value);
    wrong += q15::Logistic(value, 3) != logistic(Fixed<int16_t, 3>::FromRaw(raw)).raw();
    wrong += q15::Tanh(value, 0) != tanh(Fixed<int16_t, 0>::FromRaw(raw)).raw();
    wrong += q15::Tanh(value, 3) != tanh(Fixed<int16_t, 3>::FromRaw(raw)).raw();
    wrong += q15::Tanh(value, 6) != tanh(Fixed<int16_t, 6>::FromRaw(raw)).raw();
  }
  CHECK(wrong == 0);
}

}  // namespace
}  // namespace octavo::testing
