// The matrix microkernel: a tile of pixels by vectors of channels, held in registers.

#pragma once

#include "kernels/cpu/simd/finish.h"

namespace octavo::simd {

template <typename V, Finish kFinish, int kRows, int kVectors>
struct Tile {
  using I32 = typename V::I32;
  using Finishing = Finisher<V, kFinish>;
  static constexpr int kCount = kRows * kVectors;
  static constexpr int kOutputBytes = OutputBytes(kFinish);
  static constexpr int kRowBytes = kVectors * V::kLanes * kOutputBytes;

  // Stored vector `index` of the tile, which is row-major. Vectors past its end repeat the last.
  template <typename Scaled>
  static OCTAVO_INLINE I32 Narrowed(const Finishing& finisher, const Scaled& scaled, int index) {
    if constexpr (kOutputBytes == 1) {
      return V::OrderBytes(finisher.ToBytes(scaled(4 * index),
                                            scaled(std::min(4 * index + 1, kCount - 1)),
                                            scaled(std::min(4 * index + 2, kCount - 1)),
                                            scaled(std::min(4 * index + 3, kCount - 1))));
    } else if constexpr (kOutputBytes == 2) {
      return V::OrderHalves(
          finisher.ToHalves(scaled(2 * index), scaled(std::min(2 * index + 1, kCount - 1))));
    } else {
      return scaled(index);
    }
  }

  template <typename Scaled>
  static OCTAVO_INLINE void Write(const GemmTask& task, const Finishing& finisher,
                                  const Scaled& scaled, std::byte* output) {
    const size_t stride = task.output_stride;
    const int bytes = task.channels * kOutputBytes;
    OCTAVO_UNROLL
    for (int index = 0; index * V::kBytes < kRows * kRowBytes; ++index) {
      const I32 stored = Narrowed(finisher, scaled, index);
      const int row = index * V::kBytes / kRowBytes;
      if constexpr (kRowBytes >= V::kBytes) {
        const int within = index * V::kBytes % kRowBytes;
        StoreUpTo<V>(output + row * stride + within, stored, bytes - within);
      } else {
        constexpr int kPieces = V::kBytes / kRowBytes;
        if (row + kPieces <= kRows && stride == kRowBytes && bytes == kRowBytes) {
          Store<V>(output + row * stride, stored);
        } else {
          V::template StorePieces<kPieces>(output + row * stride, stride, stored,
                                           std::min(kPieces, kRows - row), bytes);
        }
      }
    }
  }

  template <bool kGeneral>
  struct ScaledSums {
    OCTAVO_INLINE I32 operator()(int i) const {
      return finisher.template Scale<kGeneral>(
          sums[i], constants + i % kVectors * Finishing::kConstantBytes);
    }
    const Finishing& finisher;
    const I32* sums;
    const std::byte* constants;
  };

  struct ScaledLongSums {
    OCTAVO_INLINE I32 operator()(int i) const {
      const std::byte* own = constants + i % kVectors * Finishing::kConstantBytes;
      return Finishing::Scale(Finishing::Spill(totals[i], sums[i], own), own);
    }
    const LongSums<V>* totals;
    const I32* sums;
    const std::byte* constants;
  };

  static OCTAVO_INLINE void Start(const GemmTask& task, int first, I32* sums) {
    const Finishing finisher(*task.stage);
    OCTAVO_UNROLL
    for (int i = 0; i < kCount; ++i)
      sums[i] = finisher.Start(task.packed + i % kVectors * Finishing::kConstantBytes);
    if (kFinish == Finish::kFloat || kFinish == Finish::kWide || task.pixel_terms == nullptr)
      return;
    OCTAVO_UNROLL
    for (int i = 0; i < kCount; ++i) {
      sums[i] =
          (I32)((typename V::U32)sums[i] -
                Load<V, typename V::U32>(task.pixel_terms + (first + i / kVectors) * V::kLanes));
    }
  }

  static OCTAVO_INLINE void Complete(const GemmTask& task, int first, const I32* sums) {
    const Finishing finisher(*task.stage);
    std::byte* output = task.output + first * task.output_stride;
    if (kFinish == Finish::kNarrow && task.stage->general) {
      Write(task, finisher, ScaledSums<true>{finisher, sums, task.packed}, output);
    } else {
      Write(task, finisher, ScaledSums<false>{finisher, sums, task.packed}, output);
    }
  }

  template <Word kWord>
  static OCTAVO_INLINE void Compute(const GemmTask& task, int first) {
    I32 sums[kCount];
    Start(task, first, sums);
    [[maybe_unused]] LongSums<V> totals[kFinish == Finish::kWide ? kCount : 1];
    bool spilt = false;
    const std::byte* rows[kRows];
    OCTAVO_UNROLL
    for (int row = 0; row < kRows; ++row) rows[row] = task.input + task.pixel_offsets[first + row];
    const std::byte* weights = task.packed + kVectors * Finishing::kConstantBytes;
    const Segment* segment = task.segments;
    const Segment* last = segment + task.segment_count;
    do {
      ptrdiff_t at = segment->offset;
      const ptrdiff_t end = at + ptrdiff_t{4} * segment->words;
      do {
        I32 vectors[kVectors];
        OCTAVO_UNROLL
        for (int j = 0; j < kVectors; ++j) vectors[j] = Load<V>(weights + j * V::kBytes);
        OCTAVO_UNROLL
        for (int row = 0; row < kRows; ++row) {
          const I32 data = I32{} + Load<V, int32_t>(rows[row] + at);
          OCTAVO_UNROLL
          for (int j = 0; j < kVectors; ++j)
            sums[row * kVectors + j] =
                Accumulate<V, kWord>(sums[row * kVectors + j], data, vectors[j]);
        }
        weights += kVectors * V::kBytes;
        at += 4;
      } while (at != end);
      if constexpr (kFinish == Finish::kWide) {
        if (!segment->spill) continue;
        OCTAVO_UNROLL
        for (int i = 0; i < kCount; ++i) {
          const std::byte* own = task.packed + i % kVectors * Finishing::kConstantBytes;
          totals[i] = Finishing::Spill(spilt ? totals[i] : Finishing::StartLong(own), sums[i], own);
          sums[i] = I32{};
        }
        spilt = true;
      }
    } while (++segment != last);
    if constexpr (kFinish == Finish::kWide) {
      if (spilt)
        return Write(task, Finishing(*task.stage), ScaledLongSums{totals, sums, task.packed},
                     task.output + first * task.output_stride);
    }
    Complete(task, first, sums);
  }
};

// Runs whole tiles from pixel `first` on, and gives the first pixel that is left.
template <typename V, Word kWord, Finish kFinish, int kRows, int kVectors>
[[gnu::noinline]] int RunTiles(const GemmTask& shared, int first) {
  const GemmTask task = shared;  // Stores cannot alias this copy.
  for (; first + kRows <= task.pixels; first += kRows)
    Tile<V, kFinish, kRows, kVectors>::template Compute<kWord>(task, first);
  return first;
}

template <typename V, Word kWord, Finish kFinish, int kVectors>
void Gemm(const GemmTask& task) {
  constexpr int kRows = V::TileRows(kVectors);
  int first = 0;
  if (task.pixels - first >= kRows)
    first = RunTiles<V, kWord, kFinish, kRows, kVectors>(task, first);
  if (task.pixels - first >= kRows / 2)
    first = RunTiles<V, kWord, kFinish, kRows / 2, kVectors>(task, first);
  if (task.pixels > first) RunTiles<V, kWord, kFinish, 1, kVectors>(task, first);
}

}  // namespace octavo::simd
