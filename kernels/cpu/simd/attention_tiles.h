// The two products of attention, for a few queries at a time, and the layouts of their operands.
//
// A word is a float or two int16, as in tuned/microkernels.h.
//
//   keys     [vector of keys][word of the depth][key]
//   values   [word of keys][vector of the width][element]

#pragma once

#include "kernels/cpu/simd/arithmetic.h"

namespace octavo::simd {

template <typename V>
inline constexpr int kQueryTile = V::TileRows(V::kMaxVectors);

// kQueryTile rows times some vectors. All steps are in words.
struct TileProduct {
  const int32_t* rows;
  size_t row_step;
  int32_t words;
  const int32_t* matrix;
  size_t word_step;
  size_t vector_step;
  int32_t vectors;
  int32_t* results;
  size_t result_step;
};

template <typename V, Word kWord, int kVectors = V::kMaxVectors>
[[gnu::noinline]] void MultiplyTile(const TileProduct& shared, int32_t first = 0) {
  using I32 = typename V::I32;
  constexpr int kRows = kQueryTile<V>;
  const TileProduct product = shared;  // Stores cannot alias this copy.
  for (; first + kVectors <= product.vectors; first += kVectors) {
    I32 sums[kRows * kVectors];
    OCTAVO_UNROLL
    for (I32& sum : sums) sum = V::Opaque(I32{});
    const int32_t* matrix = product.matrix + first * product.vector_step;
    const int32_t* rows = product.rows;
    do {
      I32 vectors[kVectors];
      OCTAVO_UNROLL
      for (int j = 0; j < kVectors; ++j)
        vectors[j] = V::Opaque(Load<V>(matrix + j * product.vector_step));
      OCTAVO_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const I32 data = I32{} + Load<V, int32_t>(rows + row * product.row_step);
        OCTAVO_UNROLL
        for (int j = 0; j < kVectors; ++j)
          sums[row * kVectors + j] =
              Accumulate<V, kWord>(sums[row * kVectors + j], data, vectors[j]);
      }
      matrix += product.word_step;
    } while (++rows != product.rows + product.words);
    OCTAVO_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      Store<V>(
          product.results + i / kVectors * product.result_step + (first + i % kVectors) * V::kLanes,
          V::Opaque(sums[i]));
    }
  }
  if constexpr (kVectors > 1) {
    if (first < product.vectors) MultiplyTile<V, kWord, kVectors - 1>(shared, first);
  }
}

// Where one task keeps a head's operands and a tile's results, in words from the start of its
// scratch.
template <typename V, Word kWord>
struct AttentionLayout {
  explicit AttentionLayout(const ops::Attention& shape)
      : depth_words(static_cast<int32_t>(DivideUp(shape.keys.length, ValuesPerWord(kWord)))),
        query_step(AlignUp(depth_words, V::kLanes)),
        score_step(AlignUp(shape.keys.count, float32_steps::kPartialSums)),
        result_step(AlignUp(shape.values.length, 4 * V::kLanes)),
        value_step(AlignUp(shape.values.length, V::kLanes)) {
    const auto take = [&](size_t words) {
      return std::exchange(total, total + AlignUp(words, 16));
    };
    keys = take(score_step * query_step);
    values = take(score_step / ValuesPerWord(kWord) * value_step);
    queries = take(kQueryTile<V> * query_step);
    mask = take(score_step);
    offsets = take(kQueryTile<V> * score_step);
    scores = take(kQueryTile<V> * score_step);
    results = take(kQueryTile<V> * result_step);
  }

  // From the tile's queries to its scores, for the keys before `end`.
  void MultiplyKeys(int32_t* scratch, int32_t end) const {
    MultiplyTile<V, kWord>({scratch + queries, query_step, depth_words, scratch + keys, V::kLanes,
                            query_step * V::kLanes, static_cast<int32_t>(DivideUp(end, V::kLanes)),
                            scratch + scores, score_step});
  }
  // From the weights, which have taken the scores' place, to the results.
  void MultiplyValues(int32_t* scratch, int32_t end) const {
    MultiplyTile<V, kWord>(
        {scratch + scores, score_step, static_cast<int32_t>(DivideUp(end, ValuesPerWord(kWord))),
         scratch + values, value_step, V::kLanes, static_cast<int32_t>(value_step / V::kLanes),
         scratch + results, result_step});
  }

  int32_t depth_words;
  size_t query_step;
  size_t score_step;
  size_t result_step;
  size_t value_step;
  size_t keys;
  size_t values;
  size_t queries;
  size_t mask;     // The offsets of all rows together.
  size_t offsets;  // Of each row of the tile, where they differ.
  size_t scores;
  size_t results;
  size_t total = 0;
};

}  // namespace octavo::simd
