// Runs one block of GPU threads on the calling thread, and defines kernels/hardware.h for it.
//
// Each GPU thread has a stack of its own, and runs until it meets a barrier, a shuffle or a matrix
// instruction. Each warp runs from one barrier to the next alone, in an order that is shuffled each
// time, and an asynchronous copy lands only at its wait. So a missing barrier or wait gives wrong
// results. Shared memory starts as rubbish.

#pragma once

#include <cstdint>
#include <functional>

namespace octavo::testing {

// Null, or the rule that the kernel broke. One thread calls it at a time.
const char* RunBlock(int32_t index, int threads, size_t shared_bytes,
                     const std::function<void()>& kernel);

// Copies a chunk. It is compiled with the kernels, so that the sanitizer sees it.
void CheckedCopy(void* to, const void* from);

struct BlockState {
  int64_t tile_products = 0;
  std::function<void()> when_awaited;  // Called by the next AwaitEarlierKernels, and then cleared.
  bool faulty_tiles = false;  // Makes the matrix instruction drop a product, as a bad chip might.
};
BlockState& Blocks();

}  // namespace octavo::testing
