// Offsets for blocks of memory that are larger while they are made than afterwards.
//
// runtime/planner.h places only blocks of one size, and needs no heap.

#pragma once

#include <cstdint>
#include <span>

namespace octavo::plan {

struct Block {
  int32_t first = 0;  // Times, inclusive.
  int32_t last = 0;
  int64_t bytes = 0;
  int64_t first_bytes = 0;  // At time `first`, if that is more.

  int64_t offset = 0;  // The result.
};

// Gives the size of the arena, which may miss the goal.
int64_t Place(std::span<Block> blocks, int64_t goal, int64_t alignment);

}  // namespace octavo::plan
