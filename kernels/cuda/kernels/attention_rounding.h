// The first step of attention in integers: rounding the operands into RoundedHeads.

#pragma once

#include "kernels/cuda/kernels/attention_mask.h"

namespace octavo::cuda {

// Adding it to a number from -32896 to 32639 carries into the high byte just when the low one is
// negative, and flips the low one's sign bit.
inline constexpr int32_t kPlaneBias = 128;

// The high bytes of eight numbers, and then the low ones. `biased(i)` has a number plus kPlaneBias
// in its lower or its upper half.
template <bool kUpper, typename Biased>
OCTAVO_DEVICE Chunk ToBytePlanes(const Biased& biased) {
  constexpr uint32_t kSelector = kUpper ? 0x7362 : 0x5140;
  Chunk planes;
  OCTAVO_UNROLL
  for (int i = 0; i < 2; ++i) {
    const uint32_t front = PickBytes(biased(4 * i), biased(4 * i + 1), kSelector);
    const uint32_t back = PickBytes(biased(4 * i + 2), biased(4 * i + 3), kSelector);
    planes.words[i] = PickBytes(front, back, 0x7632);
    planes.words[2 + i] = PickBytes(front, back, 0x5410) ^ 0x80808080;
  }
  return planes;
}

// Operand A of MultiplyTile, for each of the two bytes.
struct RowPlanes {
  // From the planes of the lane's row g, and of row g + 8.
  static OCTAVO_DEVICE RowPlanes Of(const Chunk& upper, const Chunk& lower) {
    return {{{upper.words[0], lower.words[0], upper.words[1], lower.words[1]}},
            {{upper.words[2], lower.words[2], upper.words[3], lower.words[3]}}};
  }

  Chunk highs;
  Chunk lows;
};

// One warp's share of a head's queries, keys or values. Its numbers are the bits of floats, or
// codes less their zero point.
class PatchRounder {
 public:
  OCTAVO_DEVICE PatchRounder(const RoundAttention& kernel, int32_t head, ops::AttentionInput role,
                             int32_t part)
      : kernel_(kernel),
        node_(kernel.node),
        rows_(role == ops::kQuery ? node_.shape.queries
                                  : (role == ops::kKey ? node_.shape.keys : node_.shape.values)),
        patches_(kernel.rounded.operands[role]),
        head_(head),
        place_(node_.heads.Divide(head)),
        role_(role),
        part_(part) {}

  // One loop goes down the warp's patches for their peaks and back up to round them, so that the
  // code for reading exists once. The patch where it turns is read once for both.
  OCTAVO_DEVICE void Run() {
    const int32_t count = role_ == ops::kQuery ? patches_.across.value() : kernel_.warp_patches;
    const int32_t first = (part_ * RoundAttention::kWarps + ThreadIndex() / kWarp) * count;
    if (role_ == ops::kQuery && first >= patches_.per_head()) return;
    OCTAVO_ROLLED
    for (int32_t left = count - 1; left > -count; --left) {
      const int32_t patch = first + std::abs(left);
      Quads quads = {};
      Read(patch, quads);
      if (left >= 0) RaisePeaks(quads);
      if (left > 0) continue;
      if (left == 0) role_ == ops::kQuery ? SettleQueries(first) : SettleHead();
      if (kernel_.finds_only_peaks) return;
      if (patch < patches_.per_head()) Round(quads, patches_.Of(head_)[patch]);
    }
  }

 private:
  using Quad = lanes::Four<int32_t>;
  using Quads = Quad[8];  // Of values, one for each row. Otherwise two for each tile.

  OCTAVO_DEVICE bool is_float() const { return node_.output.type == DataType::kFloat32; }

  // Padding is loaded from the last row or column, and hidden keys are loaded too, so that no load
  // waits for another. Both then become zeros.
  OCTAVO_DEVICE void Read(int32_t patch, Quads& quads) const {
    const int g = lanes::Own() / 4;
    const int t = lanes::Own() % 4;
    const bool is_query = role_ == ops::kQuery;
    const bool is_value = role_ == ops::kValue;
    const auto [down, right] = patches_.across.Divide(patch);
    const int32_t row =
        kSpan * down + (is_value ? 8 * t : (role_ == ops::kKey ? 8 * (g / 2) + g % 2 : g));
    const int32_t column = kSpan * right + (is_value ? 16 * (g % 2) + 4 * (g / 2) : 4 * t);
    const auto row_of = [&](int i) {
      return row + i / 2 * (is_query ? 8 : 2) + (is_value ? i % 2 : 0);
    };
    const auto column_of = [&](int i) { return column + (is_value ? 0 : 16 * (i % 2)); };
    const auto loaded_row = [&](int i) { return std::min(row_of(i), rows_.count - 1); };
    const auto start = static_cast<int32_t>(rows_.Start(place_.quotient, place_.remainder));
    const Elements operand = node_.inputs[role_];
    const auto read_aligned = [&](auto tag, int32_t zero_point) {
      OCTAVO_UNROLL
      for (int i = 0; i < 8; ++i) {
        const int32_t at =
            start + loaded_row(i) * rows_.pitch + std::min(column_of(i), rows_.length - 4);
        quads[i] =
            lanes::ReadFour<int32_t>(static_cast<decltype(tag)*>(operand.data) + at, 4, true);
        OCTAVO_UNROLL
        for (int32_t& number : quads[i].at) number -= zero_point;
      }
    };
    const int32_t zero_point = is_float() ? 0 : node_.zero_points[role_];
    if (rows_.length % 4 != 0 || operand.type == DataType::kUInt8) {
      // Registers cannot be indexed, so this short loop for rare cases shifts the numbers in.
      OCTAVO_ROLLED
      for (int i = 0; i < 32; ++i) {
        OCTAVO_UNROLL
        for (int j = 1; j < 32; ++j) quads[(j - 1) / 4].at[(j - 1) % 4] = quads[j / 4].at[j % 4];
        const int32_t own = column_of(i / 4) + i % 4;
        const int32_t at = start + loaded_row(i / 4) * rows_.pitch;
        quads[7].at[3] =
            own < rows_.length ? static_cast<int32_t>(LoadWide(operand, at + own) - zero_point) : 0;
      }
    } else if (is_float()) {
      read_aligned(int32_t{}, 0);
    } else if (operand.type == DataType::kInt16) {
      read_aligned(int16_t{}, 0);
    } else {
      read_aligned(int8_t{}, zero_point);
    }
    const int32_t* seen = kernel_.seen.Of(place_, 0);
    OCTAVO_UNROLL
    for (int i = 0; i < 8; ++i) {
      const bool is_seen = seen[is_query ? 0 : loaded_row(i)] != ops::attention::kHidden;
      const bool is_inside = row_of(i) < rows_.count && column_of(i) < rows_.length;
      const int32_t kept = is_inside && (is_seen || is_query) ? -1 : 0;
      OCTAVO_UNROLL
      for (int32_t& number : quads[i].at) number &= kept;
    }
  }

  OCTAVO_DEVICE void RaisePeaks(const Quads& quads) {
    const auto raise = [&](const auto& magnitude) {
      OCTAVO_UNROLL
      for (int i = 0; i < 32; ++i)
        peaks_[i / 8] = std::max(peaks_[i / 8], magnitude(quads[i / 4].at[i % 4]));
    };
    if (is_float()) return raise([](int32_t bits) { return bits & INT32_MAX; });
    raise([](int32_t code) { return std::abs(code); });
  }

  // Four lanes share a query, and each records one of their four.
  OCTAVO_DEVICE void SettleQueries(int32_t patch) {
    const int32_t first = patches_.across.Quotient(patch) * kSpan + lanes::Own() / 4;
    const int t = lanes::Own() % 4;
    int32_t own = 0;
    OCTAVO_UNROLL
    for (int n = 0; n < 4; ++n) {
      peaks_[n] = lanes::Max(peaks_[n], 4);
      if (n == t) own = peaks_[n];
      const int32_t query = std::min(first + 8 * n, rows_.count - 1);
      is_zero_[n] = kernel_.rounded.SummaryOf(place_, query).is_uniform != 0;
    }
    kernel_.rounded.QueryScale(head_, first + 8 * t) = ScaleFor(own);
  }

  OCTAVO_DEVICE void SettleHead() {
    int32_t* parts = kernel_.peaks + RoundedHeads::HeadIndex(head_, role_) * kernel_.parts;
    int32_t peak = std::max(std::max(peaks_[0], peaks_[1]), std::max(peaks_[2], peaks_[3]));
    if (kernel_.parts > 1 && !kernel_.finds_only_peaks) {
      OCTAVO_ROLLED
      for (int32_t i = ThreadIndex(); i < kernel_.parts; i += RoundAttention::kThreads)
        peak = std::max(peak, parts[i]);
    }
    peak = static_cast<int32_t>(WarpMax(peak));
    if (lanes::Own() == 0) Shared<int32_t>()[ThreadIndex() / kWarp] = peak;
    SyncBlock();
    OCTAVO_UNROLL
    for (int warp = 0; warp < RoundAttention::kWarps; ++warp)
      peak = std::max(peak, Shared<int32_t>()[warp]);
    OCTAVO_UNROLL
    for (int32_t& own : peaks_) own = peak;
    if (ThreadIndex() != 0) return;
    if (kernel_.finds_only_peaks) {
      parts[part_] = peak;
    } else if (part_ == 0) {
      kernel_.rounded.HeadScale(head_, role_) = ScaleFor(peak);
    }
  }

  template <typename T>
  OCTAVO_DEVICE auto RounderFor(int32_t peak) const {
    return ops::attention::RounderFor<T>(role_, peak, kernel_.bits, node_.scale,
                                         node_.multipliers[ops::kScoreMultiplier]);
  }

  OCTAVO_DEVICE RoundedHeads::Scale ScaleFor(int32_t peak) const {
    if (!is_float()) return {RounderFor<int32_t>(peak).exponent, true};
    const auto rounder = RounderFor<float>(peak);
    return {rounder.exponent, rounder.is_finite};
  }

  // Operands that are not finite become zeros, which keeps all later sums in range.
  OCTAVO_DEVICE void Round(Quads& quads, Patch& patch) const {
    bool is_kept[4];
    const auto round_as = [&](auto tag) {
      OCTAVO_UNROLL
      for (int n = 0; n < 4; ++n) {
        const auto rounder = RounderFor<decltype(tag)>(peaks_[n]);
        is_kept[n] = rounder.is_finite && !is_zero_[n];
        OCTAVO_UNROLL
        for (int i = 0; i < 8; ++i) {
          int32_t& number = quads[2 * n + i / 4].at[i % 4];
          number = rounder(BitCast<decltype(tag)>(number)) + kPlaneBias;
        }
      }
    };
    is_float() ? round_as(float{}) : round_as(int32_t{});
    const auto planes = [&](int n, bool is_value) {
      const Chunk own = ToBytePlanes<false>(
          [&](int i) { return is_value ? quads[i].at[n] : quads[2 * n + i / 4].at[i % 4]; });
      return is_kept[n] ? own : Chunk{};
    };
    OCTAVO_UNROLL
    for (int n = 0; n < 4; n += 2) {
      const auto store = [&](const Chunk& first, const Chunk& second) {
        patch.chunks[n][lanes::Own()] = first;
        patch.chunks[n + 1][lanes::Own()] = second;
      };
      if (role_ == ops::kValue) {
        store(planes(n, true), planes(n + 1, true));
      } else if (role_ == ops::kKey) {
        store(planes(n, false), planes(n + 1, false));
      } else {
        const RowPlanes rows = RowPlanes::Of(planes(n, false), planes(n + 1, false));
        store(rows.highs, rows.lows);
      }
    }
  }

  const RoundAttention& kernel_;
  const AttentionNode& node_;
  const ops::Attention::Rows& rows_;
  const RoundedHeads::Patches& patches_;
  int32_t head_;
  Divisor::Parts place_;  // The sample, and the head within it.
  ops::AttentionInput role_;
  int32_t part_;
  int32_t peaks_[4] = {};  // Of each tile.
  bool is_zero_[4] = {};
};

OCTAVO_DEVICE void Run(const RoundAttention& kernel) {
  const auto [head, block] = kernel.head_blocks.Divide(BlockIndex());
  const bool has_queries = block >= 2 * kernel.parts;
  const ops::AttentionInput operand = block % 2 == 0 ? ops::kKey : ops::kValue;
  PatchRounder(kernel, head, has_queries ? ops::kQuery : operand,
               has_queries ? block - 2 * kernel.parts : block / 2)
      .Run();
}

}  // namespace octavo::cuda
