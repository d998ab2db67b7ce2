// The microkernels of tuned/split_words.h.

#pragma once

#include "kernels/cpu/simd/lanes.h"

namespace octavo::simd {

template <typename V>
void SplitWords(const int16_t* __restrict words, size_t count, std::byte* __restrict bytes) {
  for (size_t i = 0; i < count; ++i) {
    bytes[i] = static_cast<std::byte>((words[i] >> 8) + 128);
    bytes[count + i] = static_cast<std::byte>(words[i]);
  }
}

template <typename V, bool kFitsWords>
OCTAVO_INLINE void JoinRow(const JoinTask& task, const int32_t* high, std::byte* to) {
  using Output = VectorEpilogue<V, Epilogue::kWide>;
  using I32 = typename V::I32;
  const Output output(*task.stage);
  const std::byte* constants = task.constants;
  const auto join = [&](int32_t at, int32_t count) __attribute__((always_inline)) {
    const I32 upper = LoadUpTo<V>(high + at, count);
    const I32 lower = LoadUpTo<V>(high + task.channels + at, count);
    const std::byte* own = std::exchange(constants, constants + Output::kConstantBytes);
    if constexpr (kFitsWords) {
      return Output::template Scale<false>(Add<V>((I32)((typename V::U32)upper << 8), lower), own);
    } else {
      const LongSums<V> zeros{typename V::U64{}, typename V::U64{}};
      const LongSums<V> large = Output::Spill(zeros, upper, own);
      const LongSums<V> small = Output::Spill(Output::StartLong(own), lower, own);
      return Output::Scale(
          LongSums<V>{(large.even << 8) + small.even, (large.odd << 8) + small.odd}, own);
    }
  };
  int32_t at = 0;
  for (; at + 2 * V::kLanes <= task.channels; at += 2 * V::kLanes) {
    const I32 first = join(at, V::kLanes);
    Store<V>(to + 2 * at, V::OrderHalves(output.ToHalves(first, join(at + V::kLanes, V::kLanes))));
  }
  if (const int32_t rest = task.channels - at; rest > 0) {
    const I32 first = join(at, rest);
    V::StorePartial(to + 2 * at,
                    V::OrderHalves(output.ToHalves(first, join(at + V::kLanes, rest - V::kLanes))),
                    2 * rest);
  }
}

template <typename V>
void JoinSums(const JoinTask& shared) {
  const JoinTask task = shared;  // Stores cannot alias this copy.
  for (size_t row = 0; row < static_cast<size_t>(task.rows); ++row) {
    const int32_t* sums = task.sums + 2 * row * task.channels;
    std::byte* to = task.output + 2 * row * task.channels;
    task.fits_words ? JoinRow<V, true>(task, sums, to) : JoinRow<V, false>(task, sums, to);
  }
}

}  // namespace octavo::simd
