// Work across the lanes of a vector, and on rows that end within one.

#pragma once

#include "kernels/cpu/simd/epilogue.h"

namespace octavo::simd {

template <typename V>
OCTAVO_INLINE typename V::I32 LaneIndices() {
  typename V::I32 lanes{};
  OCTAVO_UNROLL
  for (int lane = 0; lane < V::kLanes; ++lane) lanes[lane] = lane;
  return lanes;
}

// Unlike adding it to a vector of zeros, this keeps a negative zero, and takes no instruction for
// it.
template <typename V>
OCTAVO_INLINE typename V::F32 Broadcast(float value) {
  return (typename V::F32)(typename V::I32{} + std::bit_cast<int32_t>(value));
}

// The first `count` words, which may be any number, and then zeros.
template <typename V, typename T = typename V::I32>
OCTAVO_INLINE T LoadUpTo(const void* from, int count) {
  if (count >= V::kLanes) return Load<V, T>(from);
  return count > 0 ? (T)V::LoadPartial(from, count) : T{};
}

template <typename V, int kDistance, typename T, size_t... kLane>
OCTAVO_INLINE T Exchange(T value, std::index_sequence<kLane...> /*lanes*/) {
  return __builtin_shufflevector(value, value, (kLane ^ kDistance)...);
}

// Adds the upper half of the lanes to the lower, until one is left.
template <typename V, typename T, int kHalf = V::kLanes / 2>
OCTAVO_INLINE auto SumOfLanes(T value) {
  value += Exchange<V, kHalf>(value, std::make_index_sequence<V::kLanes>());
  if constexpr (kHalf == 1) {
    return +value[0];
  } else {
    return SumOfLanes<V, T, kHalf / 2>(value);
  }
}

// The largest, where a NaN does not count unless it is in the first lane.
template <typename V, typename T, int kHalf = V::kLanes / 2>
OCTAVO_INLINE auto LargestOfLanes(T value) {
  const T other = Exchange<V, kHalf>(value, std::make_index_sequence<V::kLanes>());
  value = other > value ? other : value;
  if constexpr (kHalf == 1) {
    return +value[0];
  } else {
    return LargestOfLanes<V, T, kHalf / 2>(value);
  }
}

template <typename V, size_t kFirst, size_t... kLane>
OCTAVO_INLINE typename V::I32 Zip(typename V::I32 a, typename V::I32 b,
                                  std::index_sequence<kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (kFirst + kLane / 2 + kLane % 2 * V::kLanes)...);
}

template <typename V, size_t kDistance, size_t kHalf, size_t... kLane>
OCTAVO_INLINE typename V::I32 Interleave(typename V::I32 a, typename V::I32 b,
                                         std::index_sequence<kLane...> /*lanes*/) {
  return __builtin_shufflevector(
      a, b, ((kLane & ~kDistance) + kHalf * kDistance + ((kLane & kDistance) != 0) * V::kLanes)...);
}

// Swaps the odd runs of `kDistance` lanes in `a` with the even ones in `b`.
template <typename V, int kDistance>
OCTAVO_INLINE void Butterfly(typename V::I32& a, typename V::I32& b) {
  constexpr auto kLanes = std::make_index_sequence<V::kLanes>();
  const auto even = Interleave<V, kDistance, 0>(a, b, kLanes);
  b = Interleave<V, kDistance, 1>(a, b, kLanes);
  a = even;
}

// Of a square of words.
template <typename V, int kDistance = 1>
OCTAVO_INLINE void Transpose(typename V::I32 (&rows)[V::kLanes]) {
  OCTAVO_UNROLL
  for (int i = 0; i < V::kLanes; ++i) {
    if ((i & kDistance) == 0) Butterfly<V, kDistance>(rows[i], rows[i + kDistance]);
  }
  if constexpr (2 * kDistance < V::kLanes) Transpose<V, 2 * kDistance>(rows);
}

// float32_steps::Sum, of a row that is padded to a whole number of partial sums with terms of zero.
// `add(sums, values)` adds one vector.
template <typename V, typename Add>
OCTAVO_INLINE float SumInSteps(const float* row, int32_t length, const Add& add) {
  constexpr int kVectors = float32_steps::kPartialSums / V::kLanes;
  typename V::F32 sums[kVectors] = {};
  for (int32_t at = 0; at < length; at += float32_steps::kPartialSums) {
    OCTAVO_UNROLL
    for (int j = 0; j < kVectors; ++j)
      sums[j] = add(sums[j], Load<V, typename V::F32>(row + at + j * V::kLanes));
  }
  constexpr int kSteps = std::countr_zero(unsigned{kVectors});
  OCTAVO_UNROLL
  for (int step = 1; step <= kSteps; ++step) {
    OCTAVO_UNROLL
    for (int j = 0; j < kVectors >> step; ++j) sums[j] += sums[j + (kVectors >> step)];
  }
  return SumOfLanes<V>(sums[0]);
}

}  // namespace octavo::simd
