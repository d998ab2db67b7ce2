// The matrix microkernel: covers a task's pixels with tiles, from the largest that fits down.

#pragma once

#include "kernels/cpu/simd/overlapped_tiles.h"
#include "kernels/cpu/simd/streamed_tiles.h"
#include "kernels/cpu/simd/tile.h"

namespace octavo::simd {

// Runs whole tiles from pixel `first` on, and gives the first pixel that is left. `kHalves` is
// not 0 for Microkernels::paired_gemm.
template <typename V, Word kWord, Epilogue kEpilogue, int kRows, int kVectors, int kHalves>
[[gnu::noinline]] int RunTiles(const GemmTask& shared, int first) {
  if constexpr (kEpilogue == Epilogue::kWide) {
    if (shared.stage->spills) {
      for (; first + kRows <= shared.pixels; first += kRows)
        Tile<V, kEpilogue, kRows, kVectors>::ComputeWithSpills(shared, first);
    }
  }
  const GemmTask task = shared;  // Stores cannot alias this copy.
  for (; first + kRows <= task.pixels; first += kRows) {
    if constexpr (kHalves > 0) {
      Tile<V, kEpilogue, kRows, kVectors>::template ComputePaired<kHalves>(task, first);
    } else {
      Tile<V, kEpilogue, kRows, kVectors>::template Compute<kWord>(task, first);
    }
  }
  return first;
}

template <typename V, Word kWord, Epilogue kEpilogue, int kVectors, int kHalves = 0>
void Gemm(const GemmTask& task) {
  constexpr int kRows = V::TileRows(kVectors);
  if constexpr ((kEpilogue == Epilogue::kSums ||
                 (kEpilogue == Epilogue::kNarrow && kWord == Word::kBytes)) &&
                kVectors == V::kMaxVectors && (kWord == Word::kBytes || !V::kHasBytes)) {
    using Streamed = StreamedTiles<V, kWord, kEpilogue>;
    if (task.pixels > 0 && Streamed::Suits(task)) return Streamed::Run(task);
  }
  int first = 0;
  if constexpr (kWord == Word::kBytes && kEpilogue == Epilogue::kNarrow && kHalves == 0 &&
                V::kOverlapsEpilogue) {
    if (OverlappedTiles<V, kVectors, false>::Suits(task)) {
      first = task.stage->general ? OverlappedTiles<V, kVectors, true>::Run(task)
                                  : OverlappedTiles<V, kVectors, false>::Run(task);
    }
  }
  if (task.pixels - first >= kRows)
    first = RunTiles<V, kWord, kEpilogue, kRows, kVectors, kHalves>(task, first);
  if (task.pixels - first >= kRows / 2)
    first = RunTiles<V, kWord, kEpilogue, kRows / 2, kVectors, kHalves>(task, first);
  if (task.pixels > first) RunTiles<V, kWord, kEpilogue, 1, kVectors, kHalves>(task, first);
}

}  // namespace octavo::simd
