// The two operators that let a decoder take a text in pieces.
//
// `advance` counts the tokens so far, and gives the positions of this run's.
//
//   inputs   the count, an int32 state [1]; any tensor [batch, rows, ...]
//   output   int32 [rows]
//
// `cached_attention` writes its keys and values into a cache at those positions. Each query then
// attends to all that the cache has up to its own. Neighbouring heads may share keys and values.
//
//   queries      float32 [batch, rows, heads * depth]
//   positions    from `advance`
//   key cache    state [batch, key heads, context / kKeyTile, depth, kKeyTile], int8 or float32
//   value cache  state [batch, key heads, context, depth], of the same type
//   keys, values float32 [batch, rows, key heads * depth]. If both are omitted, each row of the
//                first input holds its query, key and value, in that order.
//   scales       for an int8 cache: float32 state [batch, key heads, 2, context], the keys' first
//   cosines,     optional, for rotary positions: float32 [rows, pairs]. They turn the first
//   sines        2 * pairs values of each query and key.
//   output       float32 [batch, rows, heads * depth]
//
// No row depends on a later one, so a text gives the same bits however it is cut into runs. See
// kernels/cpu/reference/cached_attention.h for those, and for how an int8 cache pairs its elements.

#pragma once

#include "runtime/ops/attention.h"

namespace octavo::ops {

extern const Family kAdvanceFamily;
extern const Family kCachedAttentionFamily;
inline constexpr Operator kAdvance{"advance", &kAdvanceFamily, {}};
inline constexpr Operator kCachedAttention{"cached_attention", &kCachedAttentionFamily, {}};

inline constexpr int kTokenCount = 0, kAdvancedBy = 1;
// The most tokens between two resets.
inline constexpr Attribute<int32_t> kContext{"context", AttributeRole::kRequired};

enum CachedAttentionInput : uint8_t {
  kNewQueries,
  kTokenPositions,
  kKeyCache,
  kValueCache,
  kNewKeys,
  kNewValues,
  kCacheScales,
  kCosines,
  kSines,
};

// It also has "heads" and "scale". With this, a pair is two neighbours, and otherwise values i and
// i + pairs.
inline constexpr Attribute<bool> kInterleavedPairs{"interleaved", AttributeRole::kOptional};

// So many keys lie side by side, so that a vector's lanes hold the scores of different keys.
inline constexpr int32_t kKeyTile = 16;

struct CachedAttention {
  // Where the rows of the new queries, keys or values lie, in elements.
  struct Rows {
    CachedAttentionInput input;
    int32_t first;
    int32_t pitch;
  };

  int32_t batch;
  int32_t rows;
  int32_t heads;
  int32_t key_heads;
  int32_t depth;
  int32_t context;
  int32_t pairs;  // 0 without rotary positions.
  Rows queries;
  Rows keys;
  Rows values;

  constexpr size_t Start(const Rows& of, int32_t sample, int32_t row, int32_t head) const {
    return of.first + (size_t{1} * sample * rows + row) * of.pitch + size_t{1} * head * depth;
  }
};

// For a node whose shapes have been inferred.
CachedAttention ReadCachedAttention(const NodeView& node);

}  // namespace octavo::ops
