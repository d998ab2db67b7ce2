// Kernels that move elements of any type.

#pragma once

#include "kernels/cuda/commands/base.h"
#include "runtime/ops/rearrange.h"
#include "runtime/ops/walk.h"

namespace octavo::cuda {

struct Copy {
  int32_t count;
  Elements input;
  Elements output;
  ops::Walk from;
  ops::Walk to;
};

struct Pad {
  int32_t count;
  Elements input;
  Elements output;
  Elements constant;  // Null for `zero_point`.
  int32_t zero_point;
  Shape from;
  Shape to;
  int32_t before[kMaxRank];
  ops::PadMode mode;
};

// The input is [batches, middle, extent, inner], and the indices [batches, picks].
struct Gather {
  int32_t count;
  Elements input;
  Elements indices;
  Elements output;
  int32_t middle;
  int32_t extent;
  int32_t inner;
  int32_t picks;
  Fault fault;
};

using MovementCommands = std::variant<Copy, Pad, Gather>;

}  // namespace octavo::cuda
