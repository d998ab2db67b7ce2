// Rescale for values of a known range, as two multiply-adds and a shift.

#pragma once

#include <algorithm>
#include <optional>

#include "runtime/arithmetic.h"

namespace octavo::cuda {

// Gives Rescale(value * 2^headroom, multiplier). With l the whole shift to the left, r the one to
// the right and f the fraction, and where nothing saturates, that is
//
//   (((value * 2^l * f + 2^30) >> 31) + 2^r / 2 - negative) >> r
//
// Two floors in a row are one, so the terms of the second rounding move inside the first, and 2^l
// divides out of them all. `negative` is 1 if r > 0 and the inner result is below zero. The sign of
// the value serves as well: they differ only for an inner result of 0, which gives 0 either way.
class FoldedRescale {
 public:
  // Empty if a value from `low` to `high` could saturate.
  static std::optional<FoldedRescale> For(int64_t low, int64_t high, Multiplier multiplier,
                                          int headroom = 0) {
    const int left = headroom + std::max(multiplier.shift, 0);
    const int right = std::max(-multiplier.shift, 0);
    if (multiplier.fraction < 0 || left > 30 || low < INT32_MIN >> left || high > INT32_MAX >> left)
      return std::nullopt;
    FoldedRescale folded;
    folded.fraction_ = multiplier.fraction;
    folded.shift_ = 31 + right - left;
    folded.sign_bits_ = INT32_MIN >> left;
    folded.shifts_right_ = right > 0 ? 1 : 0;
    folded.nudge_ = (1 + (int64_t{folded.shifts_right_} << right)) << (30 - left);
    return folded;
  }

  constexpr int32_t operator()(int32_t value) const {
    // The sign bits of a negative value come to -2^(31 - l).
    const int64_t nudge = int64_t{value & sign_bits_} * shifts_right_ + nudge_;
    return static_cast<int32_t>((int64_t{value} * fraction_ + nudge) >> shift_);
  }

 private:
  int64_t nudge_ = 0;
  int32_t sign_bits_ = 0;
  int32_t shifts_right_ = 0;  // 0 or 1.
  int32_t fraction_ = 0;
  int32_t shift_ = 0;
};

}  // namespace octavo::cuda
