#include "kernels/cuda/commands/folded_rescale.h"

#include <vector>

#include "tests/support/test.h"

namespace octavo::testing {
namespace {

// The ends of the range, and the neighbours of each power of two, where halves lie.
std::vector<int32_t> TiesAndExtremes(int32_t low, int32_t high) {
  std::vector<int32_t> values = {low, high};
  for (int bit = 0; bit < 31; ++bit) {
    for (const int64_t multiple : {-3, -1, 1, 3}) {
      for (const int offset : {-2, -1, 0, 1})
        values.push_back(
            static_cast<int32_t>(Clamp<int64_t>((multiple << bit) + offset, low, high)));
    }
  }
  return values;
}

TEST_CASE("a folded rescale gives Rescale's bits, or declines") {
  using cuda::FoldedRescale;
  for (const int headroom : {0, 1, 15, 20}) {
    for (int shift = Multiplier::kMinShift; headroom + shift <= 30; ++shift) {
      const int left = headroom + std::max(shift, 0);
      const int32_t low = INT32_MIN >> left;
      const int32_t high = INT32_MAX >> left;
      for (const int32_t fraction : {0, 1, 1 << 30, 3 << 29, 1518500250, INT32_MAX}) {
        const Multiplier multiplier{fraction, shift};
        const auto folded = FoldedRescale::For(low, high, multiplier, headroom);
        REQUIRE(folded.has_value());
        const bool agrees = std::ranges::all_of(TiesAndExtremes(low, high), [&](int32_t value) {
          return (*folded)(value) == Rescale(SaturatingShiftLeft(value, headroom), multiplier);
        });
        CHECK_MESSAGE(agrees, "headroom ", headroom, ", multiplier ", fraction, " and ", shift);
        CHECK(!FoldedRescale::For(int64_t{low} - 1, high, multiplier, headroom).has_value());
        CHECK(!FoldedRescale::For(low, int64_t{high} + 1, multiplier, headroom).has_value());
      }
    }
  }
  CHECK(!FoldedRescale::For(0, 0, {1 << 30, Multiplier::kMaxShift}).has_value());
  CHECK(!FoldedRescale::For(0, 0, {INT32_MIN, 0}).has_value());
}

}  // namespace
}  // namespace octavo::testing
