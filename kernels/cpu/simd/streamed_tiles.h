// The matrix microkernel for a layer with large weights and few rows. Such weights come from L3 or
// memory and serve few rows, so each tile fetches a share of the next block while it multiplies.
//
// On a Zen 4 core at 66 rows, with 42 MB of weights, that takes the product from 94% of the peak to
// 99%; at 18 rows, from 68% to 95%.

#pragma once

#include "kernels/cpu/simd/tile.h"

namespace octavo::simd {

template <typename V, Word kWord, Epilogue kEpilogue>
struct StreamedTiles {
  static constexpr int kVectors = V::kMaxVectors;
  static constexpr int kMostRows = V::TileRows(kVectors);

  static bool Suits(const GemmTask& task) {
    return !task.next_block.empty() && task.pixel_terms == nullptr;
  }

  // Fetches from `ahead` on, `step` bytes for each word.
  template <int kRows>
  [[gnu::noinline]] static void RunTile(const GemmTask& task, int first, const std::byte* ahead,
                                        size_t step) {
    using Own = Tile<V, kEpilogue, kRows, kVectors>;
    typename V::I32 sums[Own::kCount];
    Own::Start(task, first, sums);
    const std::byte* weights = task.packed + kVectors * Own::Output::kConstantBytes;
    const std::byte* rows[kRows];
    OCTAVO_UNROLL
    for (int row = 0; row < kRows; ++row) rows[row] = task.input + task.pixel_offsets[first + row];
    for (const Segment& segment : std::span(task.segments, task.segment_count)) {
      ptrdiff_t at = segment.offset;
      const ptrdiff_t end = at + ptrdiff_t{4} * segment.words;
      do {
        __builtin_prefetch(ahead, 0, 2);
        ahead += step;
        Own::template AddWord<kWord>(rows, at, weights, sums);
      } while ((at += 4) != end);
    }
    OCTAVO_UNROLL
    for (auto& sum : sums) sum = V::Opaque(sum);
    Own::Complete(task, first, sums);
  }

  // The tiles are as nearly alike as they can be. A tile fetches at most a line for each word, so
  // few rows are spread over enough tiles to fetch a whole block, down to four rows each.
  static void Run(const GemmTask& task) {
    static constexpr auto kTiles = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return std::array{&RunTile<kIndex + 1>...};
    }(std::make_index_sequence<kMostRows>());
    constexpr size_t kLine = 64;
    constexpr int kTilesPerBlock = kVectors * V::kBytes / kLine;
    const int tiles = std::max(static_cast<int>(DivideUp(task.pixels, kMostRows)),
                               std::min(task.pixels / 4, kTilesPerBlock));
    const size_t words = size_t{1} * task.segments->words * task.segment_count;
    const size_t step = std::min(task.next_block.size() / (tiles * words), kLine);
    const int rows = task.pixels / tiles;
    const int longer = task.pixels % tiles;
    for (int tile = 0, first = 0; tile < tiles; ++tile) {
      const int own = rows + (tile < longer ? 1 : 0);
      kTiles[own - 1](task, first, task.next_block.data() + tile * words * step, step);
      first += own;
    }
  }
};

}  // namespace octavo::simd
