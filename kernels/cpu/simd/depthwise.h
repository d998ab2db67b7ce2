// The depthwise microkernel. It interleaves the taps of four vectors' worth of elements, so that
// each word holds one element's values under several taps:
//
//   a0 a1 a2 ..   b0 b1 b2 ..   c0 c1 c2 ..   d0 d1 d2 ..   ->   [a0 b0 c0 d0] [a1 b1 c1 d1] ..
//
// Interleaving shuffles lanes within each 128 bits, and packing the results shuffles them back.

#pragma once

#include "kernels/cpu/simd/finish.h"

namespace octavo::simd {

// Adds the products of one word of taps, of which `kLive` are real.
template <typename V, Word kWord, int kLive>
OCTAVO_INLINE void AddTaps(const std::byte* input, const int32_t* offsets, const std::byte* weights,
                           typename V::I32* sums) {
  using I32 = typename V::I32;
  I32 words[4];
  if constexpr (kWord == Word::kBytes) {
    const I32 a = Load<V>(input + offsets[0]);
    const I32 b = kLive > 1 ? Load<V>(input + offsets[1]) : a;
    const I32 c = kLive > 2 ? Load<V>(input + offsets[2]) : a;
    const I32 d = kLive > 2 ? Load<V>(input + offsets[3]) : b;
    words[0] = V::ZipLowHalves(V::ZipLowBytes(a, b), V::ZipLowBytes(c, d));
    words[1] = V::ZipHighHalves(V::ZipLowBytes(a, b), V::ZipLowBytes(c, d));
    words[2] = V::ZipLowHalves(V::ZipHighBytes(a, b), V::ZipHighBytes(c, d));
    words[3] = V::ZipHighHalves(V::ZipHighBytes(a, b), V::ZipHighBytes(c, d));
  } else if constexpr (kWord == Word::kPairs) {
    OCTAVO_UNROLL
    for (int half = 0; half < 2; ++half) {
      const I32 a = Load<V>(input + offsets[0] + half * V::kBytes);
      const I32 b = kLive > 1 ? Load<V>(input + offsets[1] + half * V::kBytes) : a;
      words[2 * half] = V::ZipLowHalves(a, b);
      words[2 * half + 1] = V::ZipHighHalves(a, b);
    }
  } else {
    OCTAVO_UNROLL
    for (int j = 0; j < 4; ++j) words[j] = Load<V>(input + offsets[0] + j * V::kBytes);
  }
  OCTAVO_UNROLL
  for (int j = 0; j < 4; ++j)
    sums[j] = Accumulate<V, kWord>(sums[j], words[j], Load<V>(weights + j * V::kBytes));
}

template <typename V, Word kWord, Finish kFinish>
OCTAVO_INLINE void StoreBlock(const Finisher<V, kFinish>& finisher, const typename V::I32* values,
                              std::byte* output, int length) {
  if constexpr (kFinish == Finish::kNarrow) {
    const auto bytes = finisher.ToBytes(values[0], values[1], values[2], values[3]);
    StoreUpTo<V>(output, kWord == Word::kBytes ? bytes : V::OrderHalves(bytes), length);
  } else if constexpr (kFinish == Finish::kWide) {
    StoreUpTo<V>(output, finisher.ToHalves(values[0], values[1]), 2 * length);
    StoreUpTo<V>(output + V::kBytes, finisher.ToHalves(values[2], values[3]),
                 2 * length - V::kBytes);
  } else {
    int32_t ordered[4 * V::kLanes];
    OCTAVO_UNROLL
    for (int quad = 0; kWord != Word::kFloat && quad < V::kLanes; ++quad) {
      const int element =
          DepthwiseElement(kWord, V::kLanes, 4 * quad / V::kLanes, 4 * quad % V::kLanes);
      std::memcpy(ordered + element, reinterpret_cast<const std::byte*>(values) + 16 * quad, 16);
    }
    OCTAVO_UNROLL
    for (int j = 0; j < 4; ++j) {
      StoreUpTo<V>(
          output + j * V::kBytes,
          kWord == Word::kFloat ? finisher.Clamp(values[j]) : Load<V>(ordered + j * V::kLanes),
          4 * length - j * V::kBytes);
    }
  }
}

// `kTaps` is 0 for any number. `packed` aliases nothing, so that its vectors can stay in registers.
template <typename V, Word kWord, Finish kFinish, int kTaps, bool kGeneral>
[[gnu::noinline]] void DepthwiseRows(const DepthwiseTask& shared,
                                     const std::byte* __restrict packed,
                                     const int32_t* __restrict offsets) {
  using Finishing = Finisher<V, kFinish>;
  constexpr int kPerWord = ValuesPerWord(kWord);
  constexpr int kStep = 4 * V::kBytes / kPerWord;  // In the weights, for each tap.
  const DepthwiseTask task = shared;
  const Finishing finisher(*task.stage);
  const int32_t start_factor = task.stage->start_factor;
  const std::byte* weights = packed + 4 * Finishing::kConstantBytes;
  for (int32_t row = 0; row < task.rows; ++row) {
    const std::byte* input = task.input + row * task.input_pitch;
    std::byte* output = task.output + row * task.output_pitch;
    for (int32_t left = task.count; left > 0; --left) {
      typename V::I32 sums[4];
      OCTAVO_UNROLL
      for (int j = 0; j < 4; ++j)
        sums[j] = Finishing::Start(packed + j * Finishing::kConstantBytes, start_factor);
      if constexpr (kTaps == 0) {
        for (int32_t tap = 0; tap < task.taps; tap += kPerWord)
          AddTaps<V, kWord, kPerWord>(input, offsets + tap, weights + tap * kStep, sums);
      } else {
        OCTAVO_UNROLL
        for (int tap = 0; tap < kTaps - 1; tap += kPerWord)
          AddTaps<V, kWord, kPerWord>(input, offsets + tap, weights + tap * kStep, sums);
        AddTaps<V, kWord, 1>(input, offsets + kTaps - 1, weights + (kTaps - 1) * kStep, sums);
      }
      OCTAVO_UNROLL
      for (int j = 0; j < 4; ++j)
        sums[j] =
            Finishing::template Scale<kGeneral>(sums[j], packed + j * Finishing::kConstantBytes);
      StoreBlock<V, kWord>(finisher, sums, output, left == 1 ? task.last_length : task.length);
      input += ptrdiff_t{4} / kPerWord * task.period;
      output += ptrdiff_t{OutputBytes(kFinish)} * task.period;
    }
  }
}

template <typename V, Word kWord, Finish kFinish>
void Depthwise(const DepthwiseTask& task) {
  constexpr bool kNarrow = kFinish == Finish::kNarrow;
  const bool general = task.stage->general;
  const auto rows = task.taps == 9 ? (general ? DepthwiseRows<V, kWord, kFinish, 9, kNarrow>
                                              : DepthwiseRows<V, kWord, kFinish, 9, false>)
                                   : (general ? DepthwiseRows<V, kWord, kFinish, 0, kNarrow>
                                              : DepthwiseRows<V, kWord, kFinish, 0, false>);
  rows(task, task.packed, task.tap_offsets);
}

}  // namespace octavo::simd
