// Attention on rounded operands: steps 2 to 4 of attention_arithmetic.h, on int8 tensor cores.

#pragma once

#include "kernels/cuda/kernels/attention_rounding.h"

namespace octavo::cuda {

// One thread's part in a tile of queries. Lane 4g + t has queries g and g + 8, and keys 8t to
// 8t + 7 of each span. A stretch is as many of the warp's spans as it can keep.
class QueryTile {
 public:
  OCTAVO_DEVICE explicit QueryTile(const IntegerAttention& kernel)
      : kernel_(kernel), node_(kernel.node), rounded_(kernel.rounded), team_(kernel.teams.warps()) {
    const TeamPlace place(kernel.teams);
    const bool is_idle = place.is_idle;
    member_ = place.member;
    const auto [rest, tile] = kernel.tiles.Divide(place.team);
    const auto [head, band] = kernel.bands.Divide(rest);
    head_ = head;
    tile_ = tile;
    first_group_ = band * Kernel::kMostGroups;
    groups_ = is_idle ? 0 : std::min(kernel.groups() - first_group_, int{Kernel::kMostGroups});
    int32_t spans = 0;
    OCTAVO_UNROLL
    for (int half = 0; half < 2; ++half) {
      const MaskSummary mask = rounded_.SummaryOf(node_.heads.Divide(head), MaskRow(half));
      spans = std::max(spans, mask.spans);
      has_bias_[half] = mask.is_uniform == 0;
      shifts_[half] = ops::attention::ScoreShift(rounded_.QueryScale(head, Row(half)).exponent,
                                                 rounded_.HeadScale(head, ops::kKey).exponent);
    }
    spans = static_cast<int32_t>(WarpMax(is_idle ? 0 : spans));
    spans_ = (spans - member_ + team_ - 1) >> kernel.teams.shift;
  }

  // Three passes find the peaks, add up the weights and weigh the values. Each starts with the
  // stretch where the one before ended, so a warp with one stretch computes nothing twice. The
  // passes share one loop, so that the code for scores and weights exists once.
  OCTAVO_DEVICE void Run() {
    OCTAVO_ROLLED
    for (int i = 0; i < 4 * groups_; ++i) Sums(i, ThreadIndex()) = {};
    // Where there are barriers, all warps take the same way to them.
    const int32_t last_span = rounded_.operands[ops::kKey].down - 1;
    const int32_t last =
        (team_ == 1 ? std::max(spans_ - 1, 0) : last_span >> kernel_.teams.shift) / kKept;
    OCTAVO_ROLLED
    for (int32_t visit = 0; visit <= 3 * last; ++visit) {
      const int32_t stretch = visit <= last ? visit : std::abs(2 * last - visit);
      first_span_ = (stretch * kKept << kernel_.teams.shift) + member_;
      turns_ = spans_ - stretch * kKept;
      Entries entries = {};
      FindScores(entries);
      if (visit <= last) RaisePeaks(entries);
      if (visit < last) continue;
      if (visit == last)
        OverTeam(peaks_, Kernel::kPeaksAt, [](int32_t a, int32_t b) { return std::max(a, b); });
      Weigh(entries);
      if (visit < 2 * last) continue;
      if (visit == 2 * last) SettleHalving();
      if (turns_ > 0) AddValues(entries);
    }
    OverTeam(halved_sums_, Kernel::kHalvedAt, [](int32_t a, int32_t b) { return a + b; });
    StoreResults();
  }

 private:
  using Kernel = IntegerAttention;
  using Quad = lanes::Four<int32_t>;
  static constexpr int kKept = Kernel::kKeptSpans;
  using Entries = int32_t[kKept][4][4];  // For each turn, the sums of four tiles.

  static OCTAVO_DEVICE int32_t& At(Entries& entries, int turn, int half, int key) {
    return entries[turn][key / 2][2 * half + key % 2];
  }

  OCTAVO_DEVICE int32_t Row(int half) const {
    return tile_ * Kernel::kQueries + 8 * half + lanes::Own() / 4;
  }
  // A padding query borrows the mask and the bias of the last one.
  OCTAVO_DEVICE int32_t MaskRow(int half) const {
    return std::min(Row(half), node_.shape.queries.count - 1);
  }

  template <typename Visit>
  OCTAVO_DEVICE void ForEachTurn(const Visit& visit) const {
    OCTAVO_UNROLL
    for (int turn = 0; turn < kKept; ++turn) {
      if (turn >= turns_) return;
      visit(turn);
    }
  }

  // Gives each turn its Chunks of one column of patches.
  template <typename Visit>
  OCTAVO_DEVICE void ForEachPatch(ops::AttentionInput role, int32_t column,
                                  const Visit& visit) const {
    const RoundedHeads::Patches& all = rounded_.operands[role];
    const Patch* patches = all.Of(head_) + first_span_ * all.across.value() + column;
    ForEachTurn([&](int turn) {
      const Patch& patch = patches[turn * team_ * all.across.value()];
      Chunk chunks[4];
      OCTAVO_UNROLL
      for (int n = 0; n < 4; ++n) chunks[n] = patch.chunks[n][lanes::Own()];
      visit(turn, chunks);
    });
  }

  // Products of 16-bit numbers come from those of their bytes, by Horner's rule. Hidden keys get a
  // score too, which cannot lift kHidden to within reach of a peak.
  OCTAVO_DEVICE void FindScores(Entries& scores) const {
    const RoundedHeads::Patches& queries = rounded_.operands[ops::kQuery];
    const Patch* own = queries.Of(head_) + tile_ / 2 * queries.across.value();
    OCTAVO_ROLLED
    for (int32_t step = 0; step < queries.across.value(); ++step) {
      const RowPlanes rows{own[step].chunks[tile_ % 2 * 2][lanes::Own()],
                           own[step].chunks[tile_ % 2 * 2 + 1][lanes::Own()]};
      ForEachPatch(ops::kKey, step, [&](int turn, const Chunk(&keys)[4]) {
        int32_t upper[4][4] = {};
        MultiplyPlanes(rows.highs, keys, kHighs, upper);
        OCTAVO_UNROLL
        for (int i = 0; i < 16; ++i) upper[i / 4][i % 4] *= 256;
        MultiplyPlanes(rows.highs, keys, kLows, upper);
        MultiplyPlanes(rows.lows, keys, kHighs, upper);
        MultiplyPlanes(rows.lows, keys, kLows, scores[turn]);
        OCTAVO_UNROLL
        for (int i = 0; i < 16; ++i) scores[turn][i / 4][i % 4] += 256 * upper[i / 4][i % 4];
      });
    }
    WithOffsets(rounded_.mask, scores, [&](int half, int32_t product, int32_t offset) {
      return (product >> shifts_[half]) + offset;
    });
    if (kernel_.bias.offsets == nullptr) return;
    WithOffsets(kernel_.bias, scores, [&](int half, int32_t score, int32_t offset) {
      return has_bias_[half] ? score + offset : score;
    });
  }

  enum Plane : uint8_t { kHighs = 0, kLows = 2 };  // Its first word in a Chunk.
  static OCTAVO_DEVICE void MultiplyPlanes(const Chunk& rows, const Chunk (&columns)[4],
                                           Plane plane, int32_t (&sums)[4][4]) {
    OCTAVO_UNROLL
    for (int n = 0; n < 4; ++n)
      MultiplyTile(rows.words, columns[n].words[plane], columns[n].words[plane + 1], sums[n]);
  }

  template <typename Apply>
  OCTAVO_DEVICE void WithOffsets(const ScoreOffsets& offsets, Entries& scores,
                                 const Apply& apply) const {
    const int32_t first = first_span_ * kSpan + lanes::Own() % 4 * 8;
    const Divisor::Parts head = node_.heads.Divide(head_);
    const int32_t* rows[2] = {offsets.Of(head, MaskRow(0)), offsets.Of(head, MaskRow(1))};
    ForEachTurn([&](int turn) {
      OCTAVO_UNROLL
      for (int half = 0; half < 2; ++half) {
        const auto* quads =
            reinterpret_cast<const Quad*>(rows[half] + first + turn * team_ * kSpan);
        const Quad own[2] = {quads[0], quads[1]};
        OCTAVO_UNROLL
        for (int key = 0; key < 8; ++key) {
          int32_t& score = At(scores, turn, half, key);
          score = apply(half, score, own[key / 4].at[key % 4]);
        }
      }
    });
  }

  OCTAVO_DEVICE void RaisePeaks(Entries& scores) {
    ForEachTurn([&](int turn) {
      OCTAVO_UNROLL
      for (int i = 0; i < 16; ++i)
        peaks_[i / 8] = std::max(peaks_[i / 8], At(scores, turn, i / 8, i % 8));
    });
  }

  // Turns scores into weights.
  OCTAVO_DEVICE void Weigh(Entries& entries) {
    int32_t sums[2] = {};
    ForEachTurn([&](int turn) {
      OCTAVO_UNROLL
      for (int i = 0; i < 16; ++i) {
        int32_t& entry = At(entries, turn, i / 8, i % 8);
        sums[i / 8] += entry = ops::attention::Weight(peaks_[i / 8] - entry);
      }
    });
    weight_sums_[0] += sums[0];
    weight_sums_[1] += sums[1];
  }

  OCTAVO_DEVICE void SettleHalving() {
    OverTeam(weight_sums_, Kernel::kWeightsAt, [](int64_t a, int64_t b) { return a + b; });
    OCTAVO_UNROLL
    for (int half = 0; half < 2; ++half)
      halving_factors_[half] = -(1 << 16 >> ops::attention::WeightShift(weight_sums_[half]));
  }

  // The weights are negated, and so the sums too, since the largest is 32750 and two signed bytes
  // end at 32639. With f = 2^(16 - shift), Halved is the upper half of weight * f + 2^15, and its
  // negative is the upper half of 2^15 - 1 - weight * f.
  OCTAVO_DEVICE RowPlanes Halve(Entries& weights, int turn) {
    constexpr uint32_t kOnes = 0x01010101;
    Chunk planes[2];
    OCTAVO_UNROLL
    for (int half = 0; half < 2; ++half) {
      planes[half] = ToBytePlanes<true>([&](int key) {
        return At(weights, turn, half, key) * halving_factors_[half] +
               (INT16_MAX + (kPlaneBias << 16));
      });
      const uint32_t(&words)[4] = planes[half].words;
      const int32_t highs = Dot4(words[0], kOnes, Dot4(words[1], kOnes, 0));
      halved_sums_[half] =
          Dot4(words[2], kOnes, Dot4(words[3], kOnes, halved_sums_[half] + 256 * highs));
    }
    return RowPlanes::Of(planes[0], planes[1]);
  }

  OCTAVO_DEVICE void AddValues(Entries& weights) {
    RowPlanes rows[kKept] = {};
    ForEachTurn([&](int turn) { rows[turn] = Halve(weights, turn); });
    OCTAVO_ROLLED
    for (int32_t group = 0; group < groups_; ++group) {
      int32_t sums[3][4][4] = {};  // By the power of 256.
      ForEachPatch(ops::kValue, first_group_ + group, [&](int turn, const Chunk(&values)[4]) {
        MultiplyPlanes(rows[turn].highs, values, kLows, sums[1]);
        MultiplyPlanes(rows[turn].highs, values, kHighs, sums[2]);
        MultiplyPlanes(rows[turn].lows, values, kLows, sums[0]);
        MultiplyPlanes(rows[turn].lows, values, kHighs, sums[1]);
      });
      OCTAVO_UNROLL
      for (int i = 0; i < 4; ++i) {
        Quad quad = Sums(4 * group + i, ThreadIndex());
        OCTAVO_UNROLL
        for (int n = 0; n < 4; ++n)
          quad.at[n] -= (sums[2][n][i] * 256 + sums[1][n][i]) * 256 + sums[0][n][i];
        Sums(4 * group + i, ThreadIndex()) = quad;
      }
    }
  }

  // Four neighbouring columns. A group's come in the order of a tile's sums.
  static OCTAVO_DEVICE Quad& Sums(int index, int thread) {
    return Shared<Quad>(Kernel::kSumsAt)[index * Kernel::kThreads + thread];
  }

  // Combines a value for each query over all threads that share the query.
  template <typename T, typename Combine>
  OCTAVO_DEVICE void OverTeam(T (&values)[2], int offset, const Combine& combine) const {
    OCTAVO_UNROLL
    for (T& value : values) {
      value = combine(value, ShuffleXor(value, 1));
      value = combine(value, ShuffleXor(value, 2));
    }
    if (team_ == 1) return;
    T* all = Shared<T>(offset);
    all[ThreadIndex()] = values[0];
    all[Kernel::kThreads + ThreadIndex()] = values[1];
    SyncBlock();
    OCTAVO_ROLLED
    for (int other = kWarp; other < team_ * kWarp; other += kWarp) {
      values[0] = combine(values[0], all[ThreadIndex() ^ other]);
      values[1] = combine(values[1], all[Kernel::kThreads + (ThreadIndex() ^ other)]);
    }
  }

  // The members of a team take turns at adding up its sums.
  OCTAVO_DEVICE void StoreResults() const {
    const auto [sample, head] = node_.heads.Divide(head_);
    const int32_t length = node_.shape.values.length;
    void* results = node_.output.data;
    const RoundedHeads::Scale keys = rounded_.HeadScale(head_, ops::kKey);
    const RoundedHeads::Scale values = rounded_.HeadScale(head_, ops::kValue);
    OCTAVO_ROLLED
    for (int half = member_ % 2; half < 2; half += team_) {
      if (Row(half) >= node_.shape.queries.count) return;
      const size_t start = node_.shape.OutputStart(sample, head, Row(half));
      const auto store_each = [&](const auto& store) {
        OCTAVO_ROLLED
        for (int i = member_ / 2; i < 2 * groups_; i += (team_ + 1) / 2) {
          const int32_t column = first_group_ * kSpan + 16 * i + lanes::Own() % 4 * 4;
          if (column >= length) return;
          store(column, SumOverTeam(i / 2 * 4 + 2 * half + i % 2));
        }
      };
      const int32_t total = std::max(-(half == 0 ? halved_sums_[0] : halved_sums_[1]), 1);
      if (node_.output.type == DataType::kFloat32) {
        const bool is_finite = (rounded_.QueryScale(head_, Row(half)).is_finite & keys.is_finite &
                                values.is_finite) != 0;
        const float factor = ops::attention::OutputFactor(total, values.exponent);
        store_each([&](int32_t column, const Quad& sums) {
          lanes::Four<float> reals;
          OCTAVO_UNROLL
          for (int n = 0; n < 4; ++n)
            reals.at[n] = is_finite ? static_cast<float>(sums.at[n]) * factor : NAN;
          lanes::Write(static_cast<float*>(results) + start, column, length, reals);
        });
        continue;
      }
      const Multiplier factor = ops::attention::OutputMultiplier(
          total, values.exponent, node_.multipliers[ops::kOutputMultiplier]);
      store_each([&](int32_t column, Quad sums) {
        OCTAVO_UNROLL
        for (int32_t& sum : sums.at) sum = node_.codes.ToCode(Rescale(sum, factor));
        if (node_.output.type == DataType::kInt16)
          return lanes::Write(static_cast<int16_t*>(results) + start, column, length, sums);
        lanes::Write(static_cast<int8_t*>(results) + start, column, length, sums);
      });
    }
  }

  OCTAVO_DEVICE Quad SumOverTeam(int index) const {
    Quad sums = Sums(index, ThreadIndex());
    OCTAVO_ROLLED
    for (int other = kWarp; other < team_ * kWarp; other += kWarp) {
      const Quad more = Sums(index, ThreadIndex() ^ other);
      OCTAVO_UNROLL
      for (int n = 0; n < 4; ++n) sums.at[n] += more.at[n];
    }
    return sums;
  }

  const Kernel& kernel_;
  const AttentionNode& node_;
  const RoundedHeads& rounded_;
  int team_;  // In warps.
  int member_;
  int32_t head_;  // Among those of all samples.
  int32_t tile_;
  int32_t first_group_;
  int32_t groups_;
  int32_t spans_;           // This warp's.
  int32_t first_span_ = 0;  // Of the stretch.
  int32_t turns_ = 0;       // The warp's spans from that one on.
  int shifts_[2];
  bool has_bias_[2];
  // Below any score of a key that is seen, and far above the others: a query that sees no key gets
  // no weights.
  int32_t peaks_[2] = {ops::attention::kHidden / 2, ops::attention::kHidden / 2};
  int64_t weight_sums_[2] = {};
  int32_t halving_factors_[2] = {};  // These two are negated.
  int32_t halved_sums_[2] = {};
};

OCTAVO_DEVICE void Run(const IntegerAttention& kernel) { QueryTile(kernel).Run(); }

}  // namespace octavo::cuda
