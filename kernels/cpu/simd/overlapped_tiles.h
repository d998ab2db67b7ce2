// Tiles for a shallow window, where finishing the sums takes about as long as making them.
//
// Products use only some of a core's vector units, and most of the epilogue can use the others. A
// core does not look far enough ahead to find that out, so each tile is finished here among the
// first products of the next. Two tiles are then in registers, each of half the usual size. On
// Zen 4 that saves 10% at 4 words, and 3% at 36.

#pragma once

#include "kernels/cpu/simd/tile.h"

namespace octavo::simd {

template <typename V, int kVectors, bool kGeneral>
class OverlappedTiles {
 public:
  static bool Suits(const GemmTask& task) {
    // Small tiles read the weights more often, so those must stay in L1.
    const size_t words = task.word_offsets.size();
    return words >= kStores && words * kVectors * V::kBytes <= 24 << 10 &&
           task.pixels >= 4 * kRows && task.channels == kVectors * V::kLanes;
  }

  // Gives the first pixel that is left.
  [[gnu::noinline]] static int Run(const GemmTask& shared) {
    const GemmTask task = shared;  // Stores cannot alias this copy.
    I32 sums[kCount];
    Compute<false>(task, 0, sums);
    int first = kRows;
    for (; first + kRows <= task.pixels; first += kRows) Compute<true>(task, first, sums);
    OCTAVO_UNROLL
    for (int i = 0; i < kStores; ++i) Complete(task, first - kRows, i, sums);
    return first;
  }

 private:
  using I32 = typename V::I32;
  static constexpr int kRows = kVectors == 1 ? 8 : 12 / kVectors;
  static constexpr int kCount = kRows * kVectors;
  static constexpr int kStores = kCount / 4;
  using Shape = Tile<V, Epilogue::kNarrow, kRows, kVectors>;

  // Finishes and writes stored vector `index` of the tile at pixel `first`.
  static OCTAVO_INLINE void Complete(const GemmTask& task, int first, int index, const I32* sums) {
    const std::byte* constants = Unforeseen(task.packed);
    I32 values[4];
    OCTAVO_UNROLL
    for (int i = 0; i < 4; ++i) {
      values[i] = Shape::Output::template Scale<kGeneral>(
          sums[4 * index + i], constants + i % kVectors * Shape::Output::kConstantBytes);
    }
    const I32 bytes = V::OrderBytes(
        V::PackHalves(V::PackWords(values[0], values[1]), V::PackWords(values[2], values[3])));
    constexpr int kPieces = 4 / kVectors;
    std::byte* output = task.output + (first + index * kPieces) * task.output_stride;
    if constexpr (kPieces == 1) {
      Store<V>(output, bytes);
    } else {
      V::template StorePieces<kPieces>(output, task.output_stride, bytes, kPieces,
                                       Shape::kRowBytes);
    }
  }

  // With `kOverlap`, `sums` comes in as the tile before.
  template <bool kOverlap>
  static OCTAVO_INLINE void Compute(const GemmTask& task, int first, I32* sums) {
    I32 before[kCount];
    OCTAVO_UNROLL
    for (int i = 0; i < kCount; ++i) before[i] = kOverlap ? sums[i] : I32{};
    Shape::Start(task, first, sums);
    const std::byte* rows[kRows];
    OCTAVO_UNROLL
    for (int row = 0; row < kRows; ++row) rows[row] = task.input + task.pixel_offsets[first + row];
    const std::byte* weights = Unforeseen(task.packed) + kVectors * Shape::Output::kConstantBytes;
    const int32_t* offset = Unforeseen(task.word_offsets.data());
    if constexpr (kOverlap) {
      OCTAVO_UNROLL
      for (int i = 0; i < kStores; ++i) {
        Shape::template AddWord<Word::kBytes>(rows, *offset++, weights, sums);
        Complete(task, first - kRows, i, before);
      }
    }
    for (const int32_t* end = std::to_address(task.word_offsets.end()); offset != end;)
      Shape::template AddWord<Word::kBytes>(rows, *offset++, weights, sums);
    OCTAVO_UNROLL
    for (int i = 0; i < kCount; ++i) sums[i] = V::Opaque(sums[i]);
  }
};

}  // namespace octavo::simd
