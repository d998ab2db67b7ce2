#include "kernels/cuda/linear_sum.h"

#include <cmath>
#include <vector>

namespace octavo::cuda {
namespace {

constexpr int64_t kStep = int64_t{1} << LinearSum::kBits;

// The search moves each factor by at most kReach, and the offset by at most kOffsetReach. A pair
// with more slack than all those together stays right, and is left out.
constexpr int kReach = 2048;
constexpr int64_t kOffsetReach = int64_t{1} << 20;
constexpr int64_t kSafeSlack = kOffsetReach + 2 * 128 * kReach;

// How far a pair's sum may move in one direction, and still give its code.
struct Slack {
  int32_t left;
  int32_t right;
  int64_t room;
};

struct Changes {
  int left;
  int right;
  int64_t lowest_offset;
  int64_t highest_offset;

  int64_t width() const { return highest_offset - lowest_offset; }
};

class Constraints {
 public:
  Constraints(const ops::QuantizedBinary& function, int64_t left, int64_t right, int64_t offset) {
    for (int32_t a = -128; a < 128; ++a) {
      for (int32_t b = -128; b < 128; ++b) {
        const int32_t code = function(a, b);
        const int64_t above = a * left + b * right + offset - code * kStep;
        if (code > function.codes.range.min && above < kSafeSlack) down_.push_back({a, b, above});
        if (code < function.codes.range.max && kStep - 1 - above < kSafeSlack)
          up_.push_back({a, b, kStep - 1 - above});
      }
    }
  }

  // The changes of the offset that suit all pairs, with these changes of the factors.
  Changes With(int left, int right) const {
    Changes changes{left, right, -kOffsetReach, kOffsetReach};
    for (const Slack& pair : down_) {
      changes.lowest_offset =
          std::max(changes.lowest_offset, -pair.room - pair.left * left - pair.right * right);
    }
    for (const Slack& pair : up_) {
      changes.highest_offset =
          std::min(changes.highest_offset, pair.room - pair.left * left - pair.right * right);
    }
    return changes;
  }

 private:
  std::vector<Slack> down_;
  std::vector<Slack> up_;
};

// The width is concave in each change, so its slope shows which way the widest lies.
template <typename Evaluate>
Changes Widest(const Evaluate& evaluate) {
  Changes best = evaluate(0);
  for (int low = -kReach, high = kReach; low < high && best.width() < 0;) {
    const int middle = (low + high) >> 1;
    const Changes here = evaluate(middle);
    const Changes next = evaluate(middle + 1);
    const bool rises = next.width() > here.width();
    if ((rises ? next : here).width() > best.width()) best = rises ? next : here;
    (rises ? low : high) = rises ? middle + 1 : middle;
  }
  return best;
}

}  // namespace

std::optional<LinearSum> FitLinearSum(const ops::QuantizedBinary& function, bool own_is_left) {
  if (function.kind != ops::BinaryKind::kAdd && function.kind != ops::BinaryKind::kSub) return {};
  const auto real = [&](const ops::OperandScaling& operand) {
    return std::ldexp(operand.multiplier.real() * function.result.real(),
                      operand.headroom + LinearSum::kBits);
  };
  // Each must fit two signed halves, whatever the search adds.
  if (std::max(std::abs(real(function.left)), std::abs(real(function.right))) > 15 * kStep)
    return {};
  int64_t left = std::llround(real(function.left));
  int64_t right =
      std::llround(real(function.right)) * (function.kind == ops::BinaryKind::kSub ? -1 : 1);
  int64_t offset = function.codes.zero_point * kStep + kStep / 2 - left * function.left.zero_point -
                   right * function.right.zero_point;

  const Constraints constraints(function, left, right, offset);
  Changes changes = constraints.With(0, 0);
  // Where scales are in a simple ratio, many sums are ties. A slight gain sends those away from
  // zero.
  for (int shift = LinearSum::kBits; shift >= 20 && changes.width() < 0; --shift)
    changes = constraints.With(static_cast<int>(left >> shift), static_cast<int>(right >> shift));
  if (changes.width() < 0)
    changes = Widest([&](int a) { return Widest([&](int b) { return constraints.With(a, b); }); });
  if (changes.width() < 0) return {};
  left += changes.left;
  right += changes.right;
  offset += changes.lowest_offset;

  if (!own_is_left) std::swap(left, right);
  const auto halves = [](int64_t first, int64_t second) {
    return static_cast<uint32_t>((first & 0xFFFF) | (second & 0xFFFF) << 16);
  };
  return LinearSum{halves((left + 0x8000) >> 16, (right + 0x8000) >> 16), halves(left, right),
                   static_cast<int32_t>(offset >> 16), static_cast<int32_t>(offset & 0xFFFF)};
}

}  // namespace octavo::cuda
