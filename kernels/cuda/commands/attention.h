// Attention. The integer forms take two kernels, and plain float32 steps one.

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

// The rounded operands of all heads, in scratch.
//
// A number is 256 * high + low, for two signed bytes. A Chunk holds the high bytes of eight numbers
// and then their low ones, and 32 Chunks are one operand B of MultiplyTile for each of the two
// bytes, so a warp loads them straight into registers. The Chunk of lane 4g + t holds:
//
//   queries, keys   [head][row / 8][depth / 32][lane]    row g, depths 8t to 8t + 7
//   values          [head][key / 32][column / 8][lane]   column g, keys 8n + 2t + {0, 1} for n < 4
//
// The values' keys are those whose scores the lane gets from four tiles, so weights never change
// lanes. Padding is zero, and so are keys and values that no query sees.
struct RoundedHeads {
  static constexpr int kQueries = 16;  // In a tile.
  static constexpr int kKeys = 32;     // In a span.
  static constexpr int kDepth = 32;    // In a step.
  static constexpr int kColumns = 32;  // In a group.

  struct Scale {
    int32_t exponent;
    int32_t is_finite;
  };

  // What rounding found of one head's keys, or of its values.
  struct Summary {
    Scale scale;
    int32_t spans;  // No query sees a key in a later one.
  };

  int32_t tiles;
  int32_t spans;
  Divisor steps;
  Divisor groups;
  int32_t mask_rows;  // 1 if all queries of a head have the same mask.

  Chunk* queries;
  Chunk* keys;
  Chunk* values;
  Scale* query_scales;  // [head][row]
  // These three are [head][keys, values] first, as each of those is rounded by a block of its own.
  Summary* summaries;
  float* mask_peaks;  // [mask row]
  int32_t* offsets;   // [key], from the last query that sees it.

  // Of one head.
  constexpr int32_t padded_queries() const { return tiles * kQueries; }
  constexpr int32_t padded_keys() const { return spans * kKeys; }
  constexpr int64_t query_chunks() const { return int64_t{4} * padded_queries() * steps.value(); }
  constexpr int64_t key_chunks() const { return int64_t{4} * padded_keys() * steps.value(); }
  constexpr int64_t value_chunks() const { return int64_t{4} * padded_keys() * groups.value(); }
};

// Each head has a block for its keys, one for its values, and one for every kQueries queries.
struct RoundAttention {
  static constexpr int kQueries = kBlockThreads / 4;

  AttentionNode node;
  RoundedHeads rounded;
  ops::attention::ProductBits bits;
  Divisor head_blocks;

  constexpr int64_t blocks() const { return int64_t{node.all_heads()} * head_blocks.value(); }
  constexpr size_t shared_bytes() const { return 2 * kBlockThreads / kWarp * sizeof(int32_t); }
};

// A team of warps takes a tile of queries, and its members take turns at the spans of keys. A
// thread keeps the scores of its first spans in shared memory, and computes later ones in each
// pass.
struct IntegerAttention {
  static constexpr int kWarps = 4;
  static constexpr int kThreads = kWarps * kWarp;
  static constexpr int kMaxKeptSpans = 4;
  static constexpr int kSpanBytes = kThreads * 4 * kChunk;  // 16 words for each thread.
  // Shared memory has two words and two wide ones for each thread, a group's sums, and the scores.
  static constexpr int kPeaksAt = 0;
  static constexpr int kTotalsAt = kPeaksAt + kThreads * 8;
  static constexpr int kWeightsAt = kTotalsAt + kThreads * 8;
  static constexpr int kSumsAt = kWeightsAt + kThreads * 16;
  static constexpr int kScoresAt = kSumsAt + kSpanBytes;

  AttentionNode node;
  RoundedHeads rounded;
  Divisor tiles;
  int team_shift;  // A team has 1 << team_shift warps.
  int kept_spans;

  constexpr int64_t blocks() const {
    return DivideUp(int64_t{node.all_heads()} * tiles.value(), kWarps >> team_shift);
  }
  constexpr size_t shared_bytes() const { return kScoresAt + kept_spans * kSpanBytes; }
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
