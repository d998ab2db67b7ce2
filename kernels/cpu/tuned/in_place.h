// The product of a fully connected layer that reads its weights where they lie in the model, as
// rows of int8 or int4, with two-level scales or without. A decoder's weights are most of its
// memory, and each token reads them all, so a packed copy would cost much and gain nothing.
//
// A few rows of data take dot products along the depth, at the speed of memory. More rows are
// transposed into the lanes of vectors, and meet each word of the weights as a broadcast.

#pragma once

#include <optional>

#include "kernels/cpu/tuned/work_split.h"

namespace octavo::tuned {

// The depth is a whole number of these values, and so is a block.
inline constexpr int32_t kUnit = kLeastBlock;

struct StoredWeights {
  // Empty unless the node is a layer whose weights the microkernel can take.
  static std::optional<StoredWeights> Of(const NodeView& node);

  // Whether the types alone keep every sum within 32 bits, and whether these very weights do.
  bool AnySumsFit() const;
  bool SumsFit() const;
  // Of each channel's codes times their factors.
  void AddUp(int32_t* sums) const;

  size_t row_bytes() const { return nibbles ? depth / 2 : depth; }
  const std::byte* Codes(int32_t channel) const { return codes + channel * row_bytes(); }
  const int8_t* Factors(int32_t channel) const { return factors + size_t{1} * channel * blocks; }

  const std::byte* codes;
  const int8_t* factors;  // Null without two-level scales.
  int32_t channels;
  int32_t depth;
  int32_t blocks;  // In a row; 0 without factors.
  bool nibbles;
};

// Channels are taken so many at a time. Every target's tiles and vectors divide it.
inline constexpr int32_t kPanel = 48;
// No target's tile has more rows of data.
inline constexpr int32_t kWidestTile = 64;

// The parts of a task's scratch, as offsets that suit every target.
struct InPlaceScratch {
  InPlaceScratch(int32_t depth, int32_t rows);

  size_t panel;      // Weights that are expanded, or copied from the end of their tensor.
  size_t factors;    // Theirs.
  size_t tile_sums;  // A panel's, before they are transposed.
  size_t steps;      // For each step of a dot product, the shuffle that spreads its factors.
  size_t dot_data;
  size_t row_terms;  // See simd/in_place_tiles.h.
  size_t tile_data;
  size_t bytes;
};

// The most rows that take dot products. For more, a tile is cheaper even with idle lanes.
inline constexpr int32_t kMostDotRows = 7;

// An address that may lie past its tensor, since it is only prefetched.
inline const void* Beyond(const void* pointer, size_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(pointer) + bytes);
}

// For Microkernels::in_place. Where the target's data is unsigned, each value counts 128 more.
struct InPlaceTask {
  StoredWeights weights;
  const int8_t* data;
  int32_t rows;
  Range channels;  // It starts at a multiple of kPanel.
  int32_t* sums;   // [rows, weights.channels]
  std::byte* scratch;
  InPlaceScratch parts;
  // The weights that this thread will probably read next, which are the next layer's. So
  // prefetching need not stop at the last channel.
  const std::byte* next_codes = nullptr;
  const int8_t* next_factors = nullptr;

  // For prefetching only: the channels past the task's end stand for what comes next.
  const void* CodesAhead(int32_t channel) const {
    return channel < channels.end
               ? weights.Codes(channel)
               : Beyond(next_codes, (channel - channels.end) * weights.row_bytes());
  }
  const void* FactorsAhead(int32_t channel) const {
    return channel < channels.end
               ? weights.Factors(channel)
               : Beyond(next_factors, size_t{1} * (channel - channels.end) * weights.blocks);
  }
};

// Finds the block of a unit by one multiplication. Without blocks it gives 0.
class BlockOfUnit {
 public:
  explicit BlockOfUnit(const StoredWeights& weights)
      : inverse_(((uint64_t{1} << 32) * weights.blocks + weights.depth / kUnit - 1) /
                 (weights.depth / kUnit)) {}

  // Exact for those of a panel, since depths are under 2^17.
  size_t operator()(size_t unit) const { return unit * inverse_ >> 32; }

 private:
  uint64_t inverse_;
};

}  // namespace octavo::tuned
