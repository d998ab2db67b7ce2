// How the lanes of a warp share a row: reductions in 32 bits, and four elements to a load.

#pragma once

#include "kernels/cuda/kernels/common.h"
#include "runtime/float32_steps.h"

namespace octavo::cuda::lanes {

OCTAVO_DEVICE int Own() { return ThreadIndex() % kWarp; }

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

// Elements `first` to `first` + 3 of a row in a tensor of such rows, or zeros past its end. `first`
// is a multiple of four, so they are aligned if `length` is one too.
template <typename As, typename T>
OCTAVO_DEVICE Four<As> Read(const T* row, int32_t first, int32_t length) {
  Four<T> own = {};
  if (length % 4 == 0) {
    own = *reinterpret_cast<const Four<T>*>(row + first);
  } else {
    OCTAVO_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (i < length - first) own.at[i] = row[first + i];
    }
  }
  return {{own.at[0], own.at[1], own.at[2], own.at[3]}};
}

template <typename T, typename From>
OCTAVO_DEVICE void Write(T* row, int32_t first, int32_t length, const Four<From>& values) {
  Four<T> own;
  OCTAVO_UNROLL
  for (int i = 0; i < 4; ++i) own.at[i] = static_cast<T>(values.at[i]);
  if (length % 4 == 0) {
    *reinterpret_cast<Four<T>*>(row + first) = own;
    return;
  }
  OCTAVO_UNROLL
  for (int i = 0; i < 4; ++i) {
    if (i < length - first) row[first + i] = own.at[i];
  }
}

}  // namespace octavo::cuda::lanes
