// Our scalar arithmetic against gemmlowp's, and against values worked out from its definitions.

#include <gemmlowp/fixedpoint/fixedpoint.h>

#include <random>

#include "runtime/fixed_point.h"
#include "runtime/fixed_point16.h"
#include "runtime/ops/row_scales.h"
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

TEST_CASE("halves round as defined, on both sides of zero") {
  CHECK(RoundingDivide(5, 2) == 3);
  CHECK(RoundingDivide(-5, 2) == -3);
  CHECK(RoundingDivide(-4, 3) == -1);
  CHECK(RoundingShiftRight(int64_t{3} << 39, 40) == 2);
  CHECK(RoundingShiftRight(-(int64_t{3} << 39), 40) == -2);
  CHECK(ShortenFraction(0x40007FFF) == 0x4000);
  CHECK(ShortenFraction(0x40008000) == 0x4001);
  CHECK(ShortenFraction(INT32_MAX) == 0x7FFF);
  const OutputCodes codes{0, {-128, 127}};
  CHECK(QuantizeValue(2.5F, 1, codes) == 3);
  CHECK(QuantizeValue(-2.5F, 1, codes) == -3);
  CHECK(QuantizeValue(-2.5F, 1, codes, Ties::kToEven) == -2);
  CHECK(QuantizeValue(-3.5F, 1, codes, Ties::kToEven) == -4);
}

TEST_CASE("wide sums keep their value up to 48 bits, and saturate past them") {
  const Multiplier tiny{1 << 30, -29};
  CHECK(tiny.real() == 0x1p-30);
  for (const int64_t sign : {1, -1}) {
    CHECK(RescaleWide(sign * (int64_t{3} << 45), tiny) == sign * (3 << 15));
    CHECK(RescaleWide(sign * (int64_t{1} << 60), tiny) == sign * (1 << 17));
    CHECK(RescaleLong(sign * (int64_t{3} << 45), tiny) == sign * (3 << 15));
  }
}

TEST_CASE("a cast saturates at the first float that does not fit") {
  const std::vector<float> values = {0x1p31F, 0x1p63F, -0x1p31F, NAN};  // Not folded.
  CHECK(SaturatingCast<int32_t>(values[0]) == INT32_MAX);
  CHECK(SaturatingCast<int64_t>(values[1]) == INT64_MAX);
  CHECK(SaturatingCast<int32_t>(values[2]) == INT32_MIN);
  CHECK(SaturatingCast<int32_t>(values[3]) == 0);
}

ops::RowQuantizer RowOf(float first, float second) {
  ops::Extremes extremes;
  extremes.Add(first);
  extremes.Add(second);
  return ops::RowQuantizer(extremes);
}

TEST_CASE("a row's codes span its extremes, however small they are") {
  for (const float size : {1e-20F, 1e-6F, 1.0F, 1e30F}) {
    const ops::RowQuantizer quantize = RowOf(-size, 4 * size);
    CHECK(quantize(-size) == -128);
    CHECK(quantize(0) == -77);
    CHECK(quantize(4 * size) == 127);
  }
}

TEST_CASE("a row with an infinity of either sign has no scale") {
  for (const float odd : {INFINITY, -INFINITY, NAN, -NAN}) {
    CHECK(std::isnan(RowOf(1, odd).row.scale));
    CHECK(RowOf(1, odd)(1) == 0);
  }
}

}  // namespace
}  // namespace octavo::testing
