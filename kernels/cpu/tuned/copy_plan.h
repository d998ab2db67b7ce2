// Concatenation, padding, slicing, tiling and transposition, as nested loops that copy pieces.

#pragma once

#include <array>
#include <optional>

#include "runtime/backend.h"
#include "runtime/ops/walk.h"

namespace octavo::tuned {

// Pieces of `bytes`. Steps are in bytes too.
struct Copy {
  struct Loop {
    int32_t count = 1;
    ptrdiff_t from_step = 0;
    ptrdiff_t to_step = 0;
  };

  Operand input;
  ptrdiff_t from = 0;
  ptrdiff_t to = 0;
  int32_t bytes = 0;
  int depth = 0;
  std::array<Loop, 2 * kMaxRank + 1> loops = {};  // Innermost first.
};

struct CopyPlan {
  const Copy* copies;
  int count;
  Operand output;
  size_t filled_bytes;  // If not 0, the output is first filled with `pattern`.
  uint32_t pattern;
};

// Empty for what is one plain copy, which the planner may have made needless, and for padding by
// anything but real zero.
std::optional<CopyPlan> PlanCopies(PrepareContext& context);

}  // namespace octavo::tuned
