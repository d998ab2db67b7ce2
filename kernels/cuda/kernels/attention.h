// Attention on rounded operands: steps 2 to 4 of attention_arithmetic.h, on int8 tensor cores.

#pragma once

#include "kernels/cuda/kernels/attention_rounding.h"

namespace octavo::cuda {

// Adds four tiles of products of 16-bit numbers, each by Horner's rule from the four products of
// their bytes. `upper` is of the lane's row g and `lower` of row g + 8, and `columns` points at the
// lane's Chunk of the first tile.
OCTAVO_DEVICE void MultiplyPlanes(const Chunk& upper, const Chunk& lower, const Chunk* columns,
                                  int32_t tile_chunks, int32_t (&sums)[4][4]) {
  const uint32_t highs[4] = {upper.words[0], lower.words[0], upper.words[1], lower.words[1]};
  const uint32_t lows[4] = {upper.words[2], lower.words[2], upper.words[3], lower.words[3]};
  OCTAVO_UNROLL
  for (int n = 0; n < 4; ++n) {
    const Chunk column = columns[n * tile_chunks];
    int32_t partial[4] = {};
    MultiplyTile(highs, column.words[0], column.words[1], partial);
    OCTAVO_UNROLL
    for (int32_t& sum : partial) sum *= 256;
    MultiplyTile(highs, column.words[2], column.words[3], partial);
    MultiplyTile(lows, column.words[0], column.words[1], partial);
    OCTAVO_UNROLL
    for (int i = 0; i < 4; ++i) sums[n][i] += partial[i] * 256;
    MultiplyTile(lows, column.words[2], column.words[3], sums[n]);
  }
}

// One thread's part in a tile of queries. Lane 4g + t has queries g and g + 8, and of each span the
// keys 8n + 2t and 8n + 2t + 1.
class QueryTile {
 public:
  OCTAVO_DEVICE explicit QueryTile(const IntegerAttention& kernel)
      : kernel_(kernel),
        node_(kernel.node),
        rounded_(kernel.rounded),
        team_(1 << kernel.team_shift),
        member_(ThreadIndex() / kWarp & (team_ - 1)) {
    const int32_t index = BlockIndex() * (Kernel::kWarps >> kernel.team_shift) +
                          (ThreadIndex() / kWarp >> kernel.team_shift);
    // A team past the last tile has no keys and no results, but must still reach the barriers.
    is_idle_ = index >= node_.all_heads() * kernel.tiles.value();
    const auto [head, tile] = kernel.tiles.Divide(is_idle_ ? 0 : index);
    head_ = head;
    row_ = tile * RoundedHeads::kQueries + lanes::Own() / 4;
    const RoundedHeads::Summary keys = rounded_.summaries[2 * head];
    const RoundedHeads::Summary values = rounded_.summaries[2 * head + 1];
    spans_ = is_idle_ ? 0 : keys.spans;
    value_exponent_ = values.scale.exponent;
    OCTAVO_UNROLL
    for (int half = 0; half < 2; ++half) {
      const RoundedHeads::Scale query =
          rounded_.query_scales[int64_t{head} * rounded_.padded_queries() + row_ + 8 * half];
      shifts_[half] = ops::attention::ScoreShift(query.exponent, keys.scale.exponent);
      is_finite_[half] = (query.is_finite & keys.scale.is_finite & values.scale.is_finite) != 0;
      is_uniform_[half] = MaskOf(half).is_uniform();
    }
  }

  // The passes share one loop, so that the code for scores exists once.
  OCTAVO_DEVICE void Run() {
    OCTAVO_ROLLED
    for (int32_t pass = 0; pass < kFirstGroup + rounded_.groups.value(); ++pass) {
      int32_t sums[4][4] = {};
      OCTAVO_ROLLED
      for (int32_t span = member_, turn = 0; span < spans_; span += team_, ++turn) {
        const bool kept = turn < kernel_.kept_spans;
        int32_t entries[2][8];
        if (kept && pass != kFindPeaks) {
          Fetch(turn, entries);
        } else {
          FindScores(span, entries);
        }
        if (pass == kFindPeaks) {
          RaisePeaks(entries);
        } else if (pass == kAddWeights || !kept) {
          Weigh(entries, pass == kAddWeights);
        }
        if (pass >= kFirstGroup) {
          AddValues(span, pass - kFirstGroup, entries, sums);
        } else if (kept) {
          Keep(turn, entries);
        }
      }
      if (pass == kFindPeaks) {
        OverTeam(peaks_, Kernel::kPeaksAt, [](int32_t a, int32_t b) { return std::max(a, b); });
      } else if (pass == kAddWeights) {
        OverTeam(weights_, Kernel::kWeightsAt, [](int64_t a, int64_t b) { return a + b; });
      } else {
        if (pass == kFirstGroup)
          OverTeam(totals_, Kernel::kTotalsAt, [](int32_t a, int32_t b) { return a + b; });
        Finish(pass - kFirstGroup, sums);
      }
    }
  }

 private:
  using Kernel = IntegerAttention;
  enum Pass : uint8_t { kFindPeaks, kAddWeights, kFirstGroup };
  struct alignas(8) Pair {
    int32_t even;
    int32_t odd;
  };

  // A padding query borrows the mask and the bias of the last one.
  OCTAVO_DEVICE int32_t RowOf(int half) const {
    return std::min(row_ + 8 * half, node_.shape.queries.count - 1);
  }

  OCTAVO_DEVICE QueryMask MaskOf(int half) const {
    const int32_t row = std::min(RowOf(half), rounded_.mask_rows - 1);
    return {node_, node_.heads.Divide(head_), row,
            rounded_.mask_peaks[int64_t{2} * head_ * rounded_.mask_rows + row]};
  }

  // Hidden keys get a score too. It cannot lift kHidden to within reach of a peak.
  OCTAVO_DEVICE void FindScores(int32_t span, int32_t (&scores)[2][8]) const {
    const int32_t tile_chunks = rounded_.steps.value() * kWarp;
    const Chunk* queries =
        rounded_.queries + head_ * rounded_.query_chunks() + row_ / 8 * tile_chunks;
    const Chunk* keys = rounded_.keys + head_ * rounded_.key_chunks() + 4 * span * tile_chunks;
    const int32_t first = span * RoundedHeads::kKeys + lanes::Own() % 4 * 2;
    const int32_t* merged = rounded_.offsets + int64_t{2} * head_ * rounded_.padded_keys() + first;
    OCTAVO_UNROLL
    for (int n = 0; n < 4; ++n) {
      const Pair pair = *reinterpret_cast<const Pair*>(merged + 8 * n);
      scores[0][2 * n] = scores[1][2 * n] = pair.even;
      scores[0][2 * n + 1] = scores[1][2 * n + 1] = pair.odd;
    }
    if (rounded_.mask_rows > 1 || node_.inputs[ops::kScoreBias].data != nullptr)
      FindOwnOffsets(first, scores);

    int32_t products[4][4] = {};
    OCTAVO_ROLLED
    for (int32_t at = lanes::Own(); at < tile_chunks; at += kWarp) {
      const Chunk upper = is_uniform_[0] ? Chunk{} : queries[at];
      const Chunk lower = is_uniform_[1] ? Chunk{} : queries[tile_chunks + at];
      MultiplyPlanes(upper, lower, keys + at, tile_chunks, products);
    }
    OCTAVO_UNROLL
    for (int i = 0; i < 16; ++i)
      scores[i / 8][i % 8] += products[i % 8 / 2][i / 8 * 2 + i % 2] >> shifts_[i / 8];
  }

  // Replaces the offsets of all queries together by those of each one's own mask and bias. They
  // pass through shared memory, since registers cannot be indexed in a loop.
  OCTAVO_DEVICE void FindOwnOffsets(int32_t first, int32_t (&offsets)[2][8]) const {
    const Elements& bias = node_.inputs[ops::kScoreBias];
    const auto [sample, head] = node_.heads.Divide(head_);
    int32_t* own = Shared<int32_t>(Kernel::kSumsAt) + ThreadIndex();
    OCTAVO_ROLLED
    for (int half = 0; half < 2; ++half) {
      const QueryMask mask = MaskOf(half);
      const bool biased = bias.data != nullptr && !mask.is_uniform();
      const auto start = static_cast<int32_t>(node_.shape.bias.Start(sample, head, RowOf(half)));
      OCTAVO_ROLLED
      for (int i = 0; i < 8; ++i) {
        const int32_t key = first + i / 2 * 8 + i % 2;
        const bool inside = key < node_.shape.keys.count;
        int32_t offset = inside ? mask.Offset(key) : ops::attention::kHidden;
        if (inside && biased) offset += BiasOffset(start + key);
        own[(8 * half + i) * Kernel::kThreads] = offset;
      }
    }
    OCTAVO_UNROLL
    for (int i = 0; i < 16; ++i) offsets[i / 8][i % 8] = own[i * Kernel::kThreads];
  }

  OCTAVO_DEVICE int32_t BiasOffset(int32_t at) const {
    const Elements& bias = node_.inputs[ops::kScoreBias];
    if (bias.type == DataType::kFloat32)
      return ops::attention::ToOffset(static_cast<const float*>(bias.data)[at]);
    return ops::attention::ToOffset(Load(bias, at) - node_.zero_points[ops::kScoreBias],
                                    node_.multipliers[ops::kBiasMultiplier]);
  }

  static OCTAVO_DEVICE lanes::Four<int32_t>& Kept(int turn, int part) {
    return Shared<lanes::Four<int32_t>>(
        Kernel::kScoresAt)[(4 * turn + part) * Kernel::kThreads + ThreadIndex()];
  }

  static OCTAVO_DEVICE void Keep(int turn, const int32_t (&entries)[2][8]) {
    OCTAVO_UNROLL
    for (int part = 0; part < 4; ++part) {
      const int32_t* own = entries[part / 2] + part % 2 * 4;
      Kept(turn, part) = {{own[0], own[1], own[2], own[3]}};
    }
  }

  static OCTAVO_DEVICE void Fetch(int turn, int32_t (&entries)[2][8]) {
    OCTAVO_UNROLL
    for (int part = 0; part < 4; ++part) {
      const lanes::Four<int32_t> own = Kept(turn, part);
      OCTAVO_UNROLL
      for (int i = 0; i < 4; ++i) entries[part / 2][part % 2 * 4 + i] = own.at[i];
    }
  }

  OCTAVO_DEVICE void RaisePeaks(const int32_t (&scores)[2][8]) {
    OCTAVO_UNROLL
    for (int i = 0; i < 16; ++i) peaks_[i / 8] = std::max(peaks_[i / 8], scores[i / 8][i % 8]);
  }

  // Turns scores into weights.
  OCTAVO_DEVICE void Weigh(int32_t (&entries)[2][8], bool adds) {
    OCTAVO_UNROLL
    for (int half = 0; half < 2; ++half) {
      int32_t sum = 0;
      OCTAVO_UNROLL
      for (int32_t& entry : entries[half])
        sum += entry = ops::attention::Weight(peaks_[half] - entry);
      if (adds) weights_[half] += sum;
    }
  }

  // The weights are negated, and so the sums too, since the largest is past ToBytePlanes.
  OCTAVO_DEVICE void AddValues(int32_t span, int32_t group, int32_t (&weights)[2][8],
                               int32_t (&sums)[4][4]) {
    const Chunk* values = rounded_.values + head_ * rounded_.value_chunks() +
                          (span * rounded_.groups.value() + group) * 4 * kWarp + lanes::Own();
    Chunk planes[2];
    OCTAVO_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int shift = ops::attention::WeightShift(weights_[half]);
      int32_t total = 0;
      OCTAVO_UNROLL
      for (int32_t& weight : weights[half])
        total -= weight = -ops::attention::Halved(weight, shift);
      if (group == 0) totals_[half] += total;
      planes[half] = ToBytePlanes(weights[half]);
    }
    MultiplyPlanes(planes[0], planes[1], values, kWarp, sums);
  }

  // Combines a value for each query over all threads that share the query.
  template <typename T, typename Combine>
  OCTAVO_DEVICE void OverTeam(T (&values)[2], int offset, const Combine& combine) const {
    T* all = Shared<T>(offset);
    OCTAVO_UNROLL
    for (int half = 0; half < 2; ++half) {
      values[half] = combine(values[half], ShuffleXor(values[half], 1));
      values[half] = combine(values[half], ShuffleXor(values[half], 2));
      all[half * Kernel::kThreads + ThreadIndex()] = values[half];
    }
    if (team_ == 1) return;
    SyncBlock();
    OCTAVO_ROLLED
    for (int other = kWarp; other < team_ * kWarp; other += kWarp) {
      values[0] = combine(values[0], all[ThreadIndex() ^ other]);
      values[1] = combine(values[1], all[Kernel::kThreads + (ThreadIndex() ^ other)]);
    }
  }

  // Adds up the team's sums for a group of columns. Its members take turns at storing them.
  OCTAVO_DEVICE void Finish(int32_t group, const int32_t (&sums)[4][4]) const {
    int32_t* all = Shared<int32_t>(Kernel::kSumsAt);
    OCTAVO_UNROLL
    for (int i = 0; i < 16; ++i) all[i * Kernel::kThreads + ThreadIndex()] = sums[i / 4][i % 4];
    if (team_ > 1) SyncBlock();
    const auto [sample, head] = node_.heads.Divide(head_);
    OCTAVO_UNROLL
    for (int half = 0; half < 2; ++half) {
      if (is_idle_ || row_ + 8 * half >= node_.shape.queries.count) continue;
      const auto start =
          static_cast<int32_t>(node_.shape.OutputStart(sample, head, row_ + 8 * half));
      const auto store_each = [&](const auto& store) {
        OCTAVO_ROLLED
        for (int i = member_; i < 8; i += team_) {
          const int32_t column =
              group * RoundedHeads::kColumns + i / 2 * 8 + lanes::Own() % 4 * 2 + i % 2;
          const int32_t* parts = all + (i / 2 * 4 + 2 * half + i % 2) * Kernel::kThreads;
          int32_t sum = 0;
          OCTAVO_UNROLL
          for (int other = 0; other < Kernel::kWarps; ++other)
            sum -= other < team_ ? parts[ThreadIndex() ^ other * kWarp] : 0;
          if (column < node_.shape.values.length) store(start + column, sum);
        }
      };
      const int32_t total = std::max(totals_[half], 1);
      if (node_.output.type == DataType::kFloat32) {
        const float factor = ops::attention::OutputFactor(total, value_exponent_);
        store_each([&](int32_t at, int32_t sum) {
          static_cast<float*>(node_.output.data)[at] =
              is_finite_[half] ? static_cast<float>(sum) * factor : NAN;
        });
      } else {
        const Multiplier factor = ops::attention::OutputMultiplier(
            total, value_exponent_, node_.multipliers[ops::kOutputMultiplier]);
        store_each([&](int32_t at, int32_t sum) {
          Store(node_.output, at, node_.codes.ToCode(Rescale(sum, factor)));
        });
      }
    }
    if (team_ > 1 && group + 1 < rounded_.groups.value()) SyncBlock();
  }

  const Kernel& kernel_;
  const AttentionNode& node_;
  const RoundedHeads& rounded_;
  int team_;
  int member_;
  bool is_idle_;
  int32_t head_;  // Among those of all samples.
  int32_t row_;   // The first of the two.
  int32_t spans_;
  int value_exponent_;
  int shifts_[2];
  bool is_finite_[2];
  bool is_uniform_[2];
  // Below any score of a key that is seen, and far above the others: a query that sees no key gets
  // no weights.
  int32_t peaks_[2] = {ops::attention::kHidden / 2, ops::attention::kHidden / 2};
  int64_t weights_[2] = {};  // Their sum before they are halved.
  int32_t totals_[2] = {};   // And after.
};

OCTAVO_DEVICE void Run(const IntegerAttention& kernel) { QueryTile(kernel).Run(); }

}  // namespace octavo::cuda
