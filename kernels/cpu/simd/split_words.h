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

template <typename V>
void JoinSums(const JoinTask& shared) {
  using Output = VectorEpilogue<V, Epilogue::kWide>;
  const JoinTask task = shared;  // Stores cannot alias this copy.
  const Output output(*task.stage);
  const LongSums<V> zeros{typename V::U64{}, typename V::U64{}};
  for (size_t row = 0; row < static_cast<size_t>(task.rows); ++row) {
    const int32_t* high = task.sums + 2 * row * task.channels;
    const std::byte* constants = task.constants;
    for (int32_t first = 0; first < task.channels; first += 2 * V::kLanes) {
      typename V::I32 results[2];
      OCTAVO_UNROLL
      for (int j = 0; j < 2; ++j, constants += Output::kConstantBytes) {
        const int32_t at = first + j * V::kLanes;
        const LongSums<V> upper = Output::Spill(zeros, LoadUpTo<V>(high + at, task.channels - at), constants);
        const LongSums<V> lower =
            Output::Spill(Output::StartLong(constants),
                          LoadUpTo<V>(high + task.channels + at, task.channels - at), constants);
        results[j] = Output::Scale(LongSums<V>{(upper.even << 8) + lower.even, (upper.odd << 8) + lower.odd}, constants);
      }
      StoreUpTo<V>(task.output + 2 * (row * task.channels + first),
                   V::OrderHalves(output.ToHalves(results[0], results[1])), 2 * (task.channels - first));
    }
  }
}

}  // namespace octavo::simd
