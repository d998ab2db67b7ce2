// Runs one block of GPU threads on the calling thread, and defines kernels/hardware.h for it.
//
// Each GPU thread has a stack of its own, and runs until it meets a barrier, a shuffle or a matrix
// instruction. A warp runs as far ahead of the others as barriers allow, and odd blocks take their
// warps in reverse, so that a missing barrier gives wrong results. Shared memory starts as rubbish.

#pragma once

#include <cstdint>
#include <functional>

namespace octavo::testing {

// Null, or the rule that the kernel broke. One thread calls it at a time.
const char* RunBlock(int32_t index, int threads, const std::function<void()>& kernel);

struct BlockState {
  int64_t tile_products = 0;
  bool faulty_tiles = false;  // Makes the matrix instruction drop a product, as a bad chip might.
};
BlockState& Blocks();

}  // namespace octavo::testing
