// How a layer's work is shared among threads.

#pragma once

#include <algorithm>

#include "runtime/backend.h"

namespace octavo::tuned {

struct Range {
  int32_t first;
  int32_t end;
};

constexpr Range ShareOf(int64_t count, int task, int tasks) {
  return {static_cast<int32_t>(count * task / tasks),
          static_cast<int32_t>(count * (task + 1) / tasks)};
}

// The work is strips of rows by blocks of channels. Each task takes some of one, and all of the
// other.
struct WorkSplit {
  // Each task has scratch of its own, so there should be none without work.
  void DropIdleTasks() {
    tasks =
        static_cast<int>(std::min<int64_t>(tasks, by_blocks ? blocks : int64_t{images} * strips));
  }

  // Calls `run(task, image, strip, blocks)`.
  template <typename RunStrip>
  void Run(const Frame& frame, const RunStrip& run) const {
    if (images == 1 && strips == 1 && tasks == 1)  // Where the divisions below would show.
      return run(0, 0, 0, Range{0, blocks});
    frame.ParallelFor(tasks, [&](int task) {
      const auto share = [&](int64_t count, bool divided) {
        return divided ? ShareOf(count, task, tasks) : ShareOf(count, 0, 1);
      };
      const Range own_blocks = share(blocks, by_blocks);
      const Range own_strips = share(int64_t{images} * strips, !by_blocks);
      for (int32_t strip = own_strips.first; strip < own_strips.end; ++strip)
        run(task, strip / strips, strip % strips, own_blocks);
    });
  }

  int tasks = 1;
  bool by_blocks = false;
  int32_t images = 0;
  int32_t strips = 0;  // In each image.
  int32_t blocks = 0;
};

}  // namespace octavo::tuned
