// How the lanes of a warp share a row: reductions in 32 bits, and four elements to a load.

#pragma once

#include "kernels/cuda/kernels/common.h"
#include "runtime/float32_steps.h"

namespace octavo::cuda::lanes {

OCTAVO_DEVICE int Own() { return ThreadIndex() & (kWarp - 1); }

// For any type of four bytes.
template <typename T>
OCTAVO_DEVICE T Exchange(T value, int mask) {
  return BitCast<T>(ShuffleXor(BitCast<int32_t>(value), mask));
}

// Each run of `count` lanes, a power of two, gets the largest of its values. None may be NaN.
template <typename T>
OCTAVO_DEVICE T Max(T value, int count = kWarp) {
  OCTAVO_UNROLL
  for (int mask = 1; mask < count; mask *= 2) value = std::max(value, Exchange(value, mask));
  return value;
}

// Ends a float32_steps::Sum of which each lane holds a partial sum. Addition commutes, so all lanes
// get the same bits.
OCTAVO_DEVICE float AddPartialSums(float sum) {
  static_assert(float32_steps::kPartialSums == kWarp);
  OCTAVO_UNROLL
  for (int half = kWarp / 2; half > 0; half /= 2) sum += Exchange(sum, half);
  return sum;
}

template <typename T>
struct alignas(std::min<size_t>(4 * sizeof(T), kChunk)) Four {
  T at[4];
};

// Four elements, or `count` of them and then zeros. If `is_aligned`, there are always four.
template <typename As, typename T>
OCTAVO_DEVICE Four<As> ReadFour(const T* from, int32_t count, bool is_aligned) {
  Four<T> own = {};
  if (is_aligned) {
    own = *reinterpret_cast<const Four<T>*>(from);
  } else {
    OCTAVO_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (i < count) own.at[i] = from[i];
    }
  }
  return {{own.at[0], own.at[1], own.at[2], own.at[3]}};
}

template <typename T, typename From>
OCTAVO_DEVICE void WriteFour(T* to, int32_t count, bool is_aligned, const Four<From>& values) {
  Four<T> own;
  OCTAVO_UNROLL
  for (int i = 0; i < 4; ++i) own.at[i] = static_cast<T>(values.at[i]);
  if (is_aligned) {
    *reinterpret_cast<Four<T>*>(to) = own;
    return;
  }
  OCTAVO_UNROLL
  for (int i = 0; i < 4; ++i) {
    if (i < count) to[i] = own.at[i];
  }
}

// Elements `first` to `first` + 3 of a row in a tensor of such rows. `first` is a multiple of four,
// so they are aligned if `length` is one too.
template <typename As, typename T>
OCTAVO_DEVICE Four<As> Read(const T* row, int32_t first, int32_t length) {
  return ReadFour<As>(row + first, length - first, length % 4 == 0);
}
template <typename T, typename From>
OCTAVO_DEVICE void Write(T* row, int32_t first, int32_t length, const Four<From>& values) {
  WriteFour(row + first, length - first, length % 4 == 0, values);
}

}  // namespace octavo::cuda::lanes
