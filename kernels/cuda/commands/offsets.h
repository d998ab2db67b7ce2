// An ops::Walk in the form that a kernel follows, without division.

#pragma once

#include "kernels/cuda/commands/base.h"
#include "runtime/ops/walk.h"

namespace octavo::cuda {

struct Offsets {
  struct Loop {
    Divisor extent;
    int32_t step = 0;
  };

  explicit Offsets(const ops::Walk& walk)
      : start(walk[0]), depth(std::max(walk.depth() - 1, 0)), outer_step(walk.step(depth)) {
    for (int i = 0; i < depth; ++i) loops[i] = {walk.extent(i), walk.step(i)};
  }

  int32_t start;
  int32_t depth;  // Of `loops`, which leave out the outermost since it never wraps around.
  int32_t outer_step;
  Loop loops[2 * kMaxRank - 1];  // Innermost first.
};

}  // namespace octavo::cuda
