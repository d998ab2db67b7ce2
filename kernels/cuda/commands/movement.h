// Kernels that move elements of any type.
//
// Most count in units of `unit` bytes, one to a thread. A unit is a power of two from an element to
// a chunk, and the widest that stays whole and aligned on both sides.

#pragma once

#include "kernels/cuda/commands/base.h"
#include "kernels/cuda/commands/offsets.h"
#include "runtime/ops/rearrange.h"

namespace octavo::cuda {

struct Copy {
  int32_t count;
  int unit;
  const void* input;
  void* output;
  Offsets from;
  Offsets to;
};

// Transposes matrices through shared memory, a tile to a block, so that neighbouring threads both
// read and write neighbours. A unit is an element of at most four bytes.
struct Transpose {
  static constexpr int kSide = kWarp;
  static constexpr int kPitch = kSide + 1;  // Puts each word of a column in its own bank.

  int unit;
  const void* input;
  void* output;
  int32_t matrices;
  int32_t rows;  // Of the input.
  int32_t columns;
  int32_t input_pitch;
  int32_t output_pitch;
  Offsets from;  // Where each matrix starts.
  Offsets to;
  Raster tiles = {static_cast<int32_t>(DivideUp(rows, kSide)),
                  static_cast<int32_t>(DivideUp(columns, kSide))};

  constexpr int64_t blocks() const {
    return int64_t{matrices} * tiles.height.value() * tiles.width.value();
  }
  constexpr size_t shared_bytes() const { return sizeof(uint32_t) * kSide * kPitch; }
};

// Turns the three planes of each image into pixels. A thread takes a chunk of each plane.
struct Interleave {
  static constexpr int kPlanes = 3;

  int32_t count;
  const Chunk* input;
  Chunk* output;
  Divisor plane_chunks;
  // A word of each plane makes three of the output. For each of those, PickBytes selectors that
  // take from the first two planes, and then from that result and the third.
  uint32_t selectors[kPlanes][2] = {};
};

struct Pad {
  struct Axis {
    Divisor padded;
    int32_t extent = 0;
    int32_t before = 0;
  };

  int32_t count;
  int unit;
  const void* input;
  void* output;
  Elements constant;  // Null for `zero_point`.
  int32_t zero_point;
  int element_bytes;
  ops::PadMode mode;
  int rank = 0;
  Axis axes[kMaxRank + 1] = {};  // Innermost first.
};

// Any gather, as ops::IndexWalks describes it.
struct Gather {
  int32_t count;
  int unit;
  const void* input;
  Elements indices;
  void* output;
  Divisor slice;   // In units.
  int unit_shift;  // From elements to units.
  Offsets bases;
  Offsets index_rows;
  int32_t inner;
  Fault fault;
  int rank;
  int32_t extents[kMaxRank] = {};
};

using MovementCommands = std::variant<Copy, Transpose, Interleave, Pad, Gather>;

}  // namespace octavo::cuda
