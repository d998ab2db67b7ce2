// The two products of cached attention. They read the cache where it lies, and a few queries share
// each load of it. A word is a float, or two int16 against two int8 that are widened as they load.

#pragma once

#include "kernels/cpu/simd/attention_tiles.h"

namespace octavo::simd {

// How many bytes ahead of its loads a product of few rows fetches the cache. On a Zen 5, 2048
// and 8192 were slower, and none at all took 1.7 times as long for the 192nd token.
inline constexpr size_t kCacheLead = 4096;

// Rows of words times a matrix of keys or values. Its columns lie in tiles of ops::kKeyTile.
template <typename Stored>
struct CacheProduct {
  const int32_t* rows;
  size_t row_step;
  int32_t row_count;
  int32_t words;
  const Stored* matrix;
  size_t word_step;  // This and the next count elements.
  size_t tile_step;
  int32_t columns;
  int32_t* sums;  // Whole vectors are written.
  size_t sum_step;
  bool continues = false;  // The sums start from what is there, and not from zero.
};

// With kPartial it reads only so many words.
template <typename V, bool kPartial, typename Stored>
OCTAVO_INLINE typename V::I32 LoadCached(const Stored* from, int32_t words) {
  constexpr int kPerWord = reference::HeadCache<Stored>::kPerWord;
  if constexpr (kPartial) {
    Stored copy[V::kLanes * kPerWord] = {};
    std::copy_n(from, words * kPerWord, copy);
    return LoadCached<V, false>(copy, words);
  } else if constexpr (std::is_integral_v<Stored>) {
    return (typename V::I32)V::WidenSigned(reinterpret_cast<const std::byte*>(from));
  } else {
    return Load<V>(from);
  }
}

template <typename V, int kRows, int kVectors, bool kPartial, typename Stored>
[[gnu::noinline]] void MultiplyCacheTile(const CacheProduct<Stored>& shared, int32_t first_row,
                                         int32_t first_column) {
  using I32 = typename V::I32;
  constexpr Word kWord = std::is_integral_v<Stored> ? Word::kPairs : Word::kFloat;
  const CacheProduct<Stored> product = shared;  // Stores cannot alias this copy.
  int32_t* results = product.sums + first_row * product.sum_step + first_column;
  const auto result_at = [&](int i) {
    return results + i / kVectors * product.sum_step + i % kVectors * V::kLanes;
  };
  I32 sums[kRows * kVectors];
  OCTAVO_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i)
    sums[i] = V::Opaque(kWord == Word::kFloat && product.continues ? Load<V>(result_at(i)) : I32{});

  // Either each vector is a tile, or all lie within one.
  static_assert(V::kLanes == ops::kKeyTile || V::kLanes * V::kMaxVectors == ops::kKeyTile);
  const size_t vector_step =
      V::kLanes == ops::kKeyTile ? product.tile_step : V::kLanes * ValuesPerWord(kWord);
  const Stored* matrix = product.matrix + first_column / ops::kKeyTile * product.tile_step +
                         first_column % ops::kKeyTile * ValuesPerWord(kWord);
  const int32_t* rows = product.rows + first_row * product.row_step;
  for (int32_t word = 0; word < product.words; ++word, ++rows, matrix += product.word_step) {
    I32 vectors[kVectors];
    OCTAVO_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      if (kRows < kQueryTile<V> && (V::kLanes == ops::kKeyTile || j == 0))
        __builtin_prefetch(reinterpret_cast<const void*>(
            reinterpret_cast<uintptr_t>(matrix + j * vector_step) + kCacheLead));
      vectors[j] = V::Opaque(
          LoadCached<V, kPartial>(matrix + j * vector_step, product.columns - first_column));
    }
    OCTAVO_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const I32 data = I32{} + Load<V, int32_t>(rows + row * product.row_step);
      OCTAVO_UNROLL
      for (int j = 0; j < kVectors; ++j)
        sums[row * kVectors + j] = Accumulate<V, kWord>(sums[row * kVectors + j], data, vectors[j]);
    }
  }
  OCTAVO_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) Store<V>(result_at(i), V::Opaque(sums[i]));
}

template <typename V, int kRows, int kVectors = V::kMaxVectors, typename Stored>
void MultiplyCacheRows(const CacheProduct<Stored>& product, int32_t row, int32_t column = 0) {
  for (; column + kVectors * V::kLanes <= product.columns; column += kVectors * V::kLanes)
    MultiplyCacheTile<V, kRows, kVectors, false>(product, row, column);
  if (column == product.columns) return;
  if constexpr (kVectors > 1) {
    MultiplyCacheRows<V, kRows, kVectors - 1>(product, row, column);
  } else {
    MultiplyCacheTile<V, kRows, 1, true>(product, row, column);
  }
}

// For at most kQueryTile rows.
template <typename V, int kRows = kQueryTile<V>, typename Stored>
void MultiplyCache(const CacheProduct<Stored>& product, int32_t row = 0) {
  if (row + kRows <= product.row_count) {
    MultiplyCacheRows<V, kRows>(product, row);
    row += kRows;
  }
  if constexpr (kRows > 1) {
    if (row < product.row_count) MultiplyCache<V, std::min(kRows - 1, 4)>(product, row);
  }
}

}  // namespace octavo::simd
