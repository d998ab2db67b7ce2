// Average and max pooling. Cells in the padding do not count. Integer pools work on stored codes,
// so the output keeps the input's scale; an average rounds halves away from code zero.

#pragma once

#include <cstdint>

#include "runtime/ops/common.h"
#include "runtime/ops/window.h"

namespace octavo::ops {

extern const Family kPoolFamily;
inline constexpr Operator kAveragePool{"average_pool",
                                       &kPoolFamily,
                                       {OutputRange::kSameAsInputs},
                                       {.sums = true, .fuses_activation = true}};
inline constexpr Operator kMaxPool{"max_pool",
                                   &kPoolFamily,
                                   {OutputRange::kSameAsInputs},
                                   {.commutes_with_clamp = true, .fuses_activation = true}};

// [height, width]
inline constexpr ListAttribute<int32_t> kWindowSize{"window", AttributeRole::kRequired, 2};

// The input positions [begin, end) that one window covers. Never empty.
struct PoolExtent {
  int32_t begin;
  int32_t end;
};

constexpr PoolExtent ExtentAt(const WindowAxis& axis, int32_t at) {
  const int32_t first = axis.Position(at, 0);
  return {first < 0 ? 0 : first, first + axis.taps > axis.input ? axis.input : first + axis.taps};
}

struct Pool {
  int32_t batch = 1;
  Window window;
  int32_t channels = 0;
};

// For a node that passed CheckNode.
Pool ReadPool(const NodeView& node);

}  // namespace octavo::ops
