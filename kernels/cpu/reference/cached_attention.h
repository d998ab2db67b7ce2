// What the kernels of `cached_attention` share: its operands, the cache's layout, and the scalar
// steps. With an int8 cache:
//
//   1. Each key and each value is rounded to 8 bits, and each query to 16. Each has a scale of its
//      own, for one token and head.
//   2. A score is the exact product of a query and a key, times their scales.
//   3. The softmax is in float32 steps. Each weight takes in its value's scale, and a query's
//      weights are then rounded to 16 bits under one scale.
//   4. The weighted sum is exact over each kKeysPerSum keys, and those sums are added as floats.
//
// With a float cache nothing is rounded to integers, and each sum is a chain of fused steps in
// order. Either way a score's lanes are keys and a result's are its depth, so vectors of any width
// can follow.

#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "runtime/backend.h"
#include "runtime/ops/attention_arithmetic.h"
#include "runtime/ops/cached_attention.h"

namespace octavo::reference {

// So many products of an int16 and an int8 fit 32 bits.
inline constexpr int32_t kKeysPerSum = 512;

// Rounds floats to codes from -limit to limit. `peak` is the bits of their largest magnitude. With
// an infinity or a NaN among them the scale is NaN, and the codes are zero.
struct SymmetricRounder {
  SymmetricRounder(int32_t peak, int32_t limit)
      : is_finite(peak < 0x7F800000),
        scale(is_finite ? std::max(BitCast<float>(peak) / static_cast<float>(limit), 1e-30F) : NAN),
        inverse(1 / scale) {}

  int16_t operator()(float x) const {
    return static_cast<int16_t>(
        is_finite ? ops::RowQuantizer::Unbiased(std::fma(x, inverse, ops::kRoundingBias)) : 0);
  }

  bool is_finite;
  float scale;
  float inverse;
};

// The cache of one sample and key head. The two int8 that one 32-bit lane multiplies and adds lie
// side by side, so a word is one float or two codes:
//
//   keys     [tile of keys][word of the depth][key]
//   values   [word of keys][element of the depth]
//
// At an odd depth, the last word of an int8 key is one code.
template <typename Stored>
struct HeadCache {
  static constexpr int32_t kPerWord = std::is_integral_v<Stored> ? 2 : 1;

  Stored& Key(int32_t position, int32_t i) const {
    const int32_t lane = position % ops::kKeyTile;
    const int32_t word_start = i - i % kPerWord;
    return keys[size_t{1} * (position - lane) * depth + word_start * ops::kKeyTile +
                lane * std::min(kPerWord, depth - word_start) + i % kPerWord];
  }
  Stored& Value(int32_t position, int32_t i) const {
    const int32_t within = position % kPerWord;
    return values[size_t{1} * (position - within) * depth + i * kPerWord + within];
  }

  template <typename T>
  void PutKey(int32_t position, const T* __restrict from) const {
    Stored* __restrict to = &Key(position, 0);
    const int32_t whole = depth - depth % kPerWord;
    for (int32_t i = 0; i < whole; i += kPerWord) {
      for (int32_t k = 0; k < kPerWord; ++k)
        to[i * ops::kKeyTile + k] = static_cast<Stored>(from[i + k]);
    }
    if (whole < depth) Key(position, whole) = static_cast<Stored>(from[whole]);
  }
  template <typename T>
  void PutValue(int32_t position, const T* __restrict from) const {
    Stored* __restrict to = &Value(position, 0);
    for (int32_t i = 0, end = depth; i < end; ++i) to[i * kPerWord] = static_cast<Stored>(from[i]);
  }

  int32_t depth;
  Stored* keys;
  Stored* values;
  float* key_scales = nullptr;  // These two only for int8.
  float* value_scales = nullptr;
};

struct CachedAttentionOperands {
  explicit CachedAttentionOperands(const NodeView& node)
      : shape(ops::ReadCachedAttention(node)),
        output(node.output(0)),
        scale(node.get(ops::kScoreScale)),
        interleaved(node.get(ops::kInterleavedPairs)) {
    for (int i = 0; i < node.input_count(); ++i) inputs[i] = node.input(i);
  }

  // How many heads share a key head.
  int32_t group() const { return shape.heads / shape.key_heads; }
  // The largest code of a query, whose product with a key then fits 32 bits.
  int32_t query_limit() const {
    return INT16_MAX * kKeysPerSum / std::max(shape.depth, kKeysPerSum);
  }

  // That of the first row.
  Status ReadPosition(const Frame& frame, int32_t& position) const {
    position = *frame.Read<int32_t>(inputs[ops::kTokenPositions]);
    if (position >= 0 && position <= shape.context - shape.rows) return {};
    return InvalidArgument("{} tokens at position {} do not fit a cache of {}", shape.rows,
                           position, shape.context);
  }

  template <typename Stored>
  HeadCache<Stored> CacheOf(const Frame& frame, int32_t sample, int32_t key_head) const {
    const size_t first = (size_t{1} * sample * shape.key_heads + key_head) * shape.context;
    HeadCache<Stored> cache{shape.depth,
                            frame.Write<Stored>(inputs[ops::kKeyCache]) + first * shape.depth,
                            frame.Write<Stored>(inputs[ops::kValueCache]) + first * shape.depth};
    if constexpr (std::is_integral_v<Stored>) {
      cache.key_scales = frame.Write<float>(inputs[ops::kCacheScales]) + 2 * first;
      cache.value_scales = cache.key_scales + shape.context;
    }
    return cache;
  }

  const float* Head(const Frame& frame, const ops::CachedAttention::Rows& rows, int32_t sample,
                    int32_t row, int32_t head) const {
    return frame.Read<float>(inputs[rows.input]) + shape.Start(rows, sample, row, head);
  }
  // A row of the cosines or the sines.
  const float* Turns(const Frame& frame, ops::CachedAttentionInput input, int32_t row) const {
    return frame.Read<float>(inputs[input]) + size_t{1} * row * shape.pairs;
  }
  float* Result(const Frame& frame, int32_t sample, int32_t row, int32_t head) const {
    return frame.Write<float>(output) +
           ((size_t{1} * sample * shape.rows + row) * shape.heads + head) * shape.depth;
  }

  ops::CachedAttention shape;
  std::array<Operand, ops::kSines + 1> inputs;
  Operand output;
  float scale;
  bool interleaved;
};

}  // namespace octavo::reference
