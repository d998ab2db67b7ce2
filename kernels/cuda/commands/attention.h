// Attention. In integers, the mask and the bias become offsets, one kernel rounds the operands and
// another attends. Plain float32 steps take one kernel.

#pragma once

#include "kernels/cuda/commands/base.h"
#include "runtime/ops/attention_arithmetic.h"

namespace octavo::cuda {

struct AttentionNode {
  ops::Attention shape;
  Divisor heads;
  Elements inputs[5];  // By ops::AttentionInput. Joined keys and values repeat the queries.
  int32_t zero_points[5];
  Elements output;
  ops::EmptyRows empty_rows;
  float scale;
  Multiplier multipliers[ops::kAttentionMultipliers];
  OutputCodes codes;

  constexpr int32_t all_heads() const { return shape.batch * shape.heads; }
};

inline constexpr int kSpan = 32;  // Neighbouring keys, queries, depths or columns.

constexpr int32_t SpansOf(int32_t count) { return static_cast<int32_t>(DivideUp(count, kSpan)); }

// What a mask or a bias adds to the scores. Each row is padded to whole spans, a mask's with
// kHidden.
struct ScoreOffsets {
  int32_t* offsets;
  ops::Attention::Steps rows;  // In rows.
  int32_t pitch;

  constexpr const int32_t* Of(Divisor::Parts head, int32_t query) const {
    return offsets + rows.Start(head.quotient, head.remainder, query) * pitch;
  }
};

struct alignas(8) MaskSummary {
  int32_t spans;  // The row hides all keys in later ones.
  int32_t is_uniform;
};

// A warp takes one row of the mask or of the bias. An omitted mask has one row, which hides
// nothing.
struct FindOffsets {
  AttentionNode node;
  ops::AttentionInput role;
  int32_t rows;
  ScoreOffsets output;
  MaskSummary* summaries;  // Only of a mask.

  constexpr int64_t blocks() const { return DivideUp(rows, kBlockThreads / kWarp); }
};

// The largest offset of each key over all queries. A block takes one span of one mask.
struct MergeMasks {
  int32_t masks;
  int32_t queries;
  Divisor spans;
  const int32_t* input;
  int32_t* output;

  constexpr int64_t blocks() const { return int64_t{masks} * spans.value(); }
  constexpr size_t shared_bytes() const { return kBlockThreads * sizeof(int32_t); }
};

// A span of rows by a span of columns, rounded, as the lanes of a warp give them to MultiplyTile.
//
// A number is 256 * high + low, for two signed bytes. For tile n, lane 4g + t has eight numbers:
//
//   queries   row 8n + g                      depths 4t + i and 16 + 4t + i, for i < 4
//   keys      row 8 (g / 2) + 2n + g % 2      the same
//   values    rows 8t to 8t + 7               column 16 (g % 2) + 4 (g / 2) + n
//
// With that order, the lane gets the scores of keys 8t to 8t + 7, whose values it also holds. So
// weights never change lanes, and operands and results move four neighbours at a time.
//
// A Chunk of keys or values has the high bytes and then the low ones. Two tiles of queries are one
// operand A: a Chunk of high bytes, and one of low ones.
struct Patch {
  Chunk chunks[4][kWarp];
};

// The rounded operands of all heads, in scratch. Padding is zero, and so are the keys and values
// that no query sees, and the queries that a mask makes uniform.
struct RoundedHeads {
  struct alignas(8) Scale {
    int32_t exponent;
    int32_t is_finite;
  };
  struct Patches {
    Patch* patches;  // [head][down][across]
    int32_t down;
    Divisor across;

    constexpr int32_t per_head() const { return down * across.value(); }
    constexpr Patch* Of(int32_t head) const { return patches + int64_t{head} * per_head(); }
  };

  Patches operands[3];  // By ops::AttentionInput.
  Scale* query_scales;  // [head][padded query]
  Scale* head_scales;   // [head][keys, values]
  ScoreOffsets mask;
  MaskSummary* summaries;  // By row of the mask.

  constexpr Scale& QueryScale(int32_t head, int32_t query) const {
    return query_scales[int64_t{head} * operands[ops::kQuery].down * kSpan + query];
  }
  static constexpr int64_t HeadIndex(int32_t head, ops::AttentionInput role) {
    return int64_t{2} * head + (role == ops::kValue ? 1 : 0);
  }
  constexpr Scale& HeadScale(int32_t head, ops::AttentionInput role) const {
    return head_scales[HeadIndex(head, role)];
  }
  constexpr MaskSummary SummaryOf(Divisor::Parts head, int32_t query) const {
    return summaries[mask.rows.Start(head.quotient, head.remainder, query)];
  }
};

// A head has `parts` blocks for its keys and as many for its values, whose warps take
// `warp_patches` each. With several parts, an earlier launch has found the peak of each. Further
// blocks have a warp for each span of queries.
struct RoundAttention {
  static constexpr int kWarps = 4;
  static constexpr int kThreads = kWarps * kWarp;
  static constexpr int kResident = 6;

  AttentionNode node;
  RoundedHeads rounded;
  ScoreOffsets seen;  // kHidden for a key that no query sees.
  ops::attention::ProductBits bits;
  int32_t parts;
  int32_t warp_patches;
  int32_t* peaks;  // [head][keys, values][part]
  bool finds_only_peaks;
  Divisor head_blocks;

  constexpr int64_t blocks() const { return int64_t{node.all_heads()} * head_blocks.value(); }
  constexpr size_t shared_bytes() const { return kWarps * sizeof(int32_t); }
};

// A team of warps takes a tile of queries and up to kMostGroups spans of columns. Its members take
// turns at the spans of keys, and each holds the scores of kKeptSpans in registers.
struct IntegerAttention {
  static constexpr int kWarps = 4;
  static constexpr int kThreads = kWarps * kWarp;
  static constexpr int kResident = 3;
  static constexpr int kQueries = 16;
  static constexpr int kKeptSpans = 4;
  static constexpr int kMostGroups = 4;
  // In shared memory, each thread has for its two queries the peaks of the scores, the sums of the
  // weights after halving and before, and the sums of each group's values.
  static constexpr int kPeaksAt = 0;
  static constexpr int kHalvedAt = kPeaksAt + kThreads * 8;
  static constexpr int kWeightsAt = kHalvedAt + kThreads * 8;
  static constexpr int kSumsAt = kWeightsAt + kThreads * 16;

  AttentionNode node;
  RoundedHeads rounded;
  ScoreOffsets bias;
  Divisor tiles;
  Divisor bands;  // The teams that share a tile's columns.
  Teams<kWarps> teams;

  constexpr int32_t groups() const { return rounded.operands[ops::kValue].across.value(); }
  constexpr int64_t blocks() const { return teams.blocks(); }
  constexpr size_t shared_bytes() const {
    return kSumsAt + std::min(groups(), int{kMostGroups}) * kThreads * 4 * kChunk;
  }
};

// One warp to a query.
struct FloatAttention {
  static constexpr int kThreads = kWarp;

  AttentionNode node;
  Divisor queries;

  constexpr int64_t blocks() const { return int64_t{node.all_heads()} * queries.value(); }
  constexpr size_t shared_bytes() const { return kWarp * sizeof(float); }
};

}  // namespace octavo::cuda
