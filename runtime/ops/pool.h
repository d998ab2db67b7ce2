// Average and max pooling. Cells in the padding do not count. Integer pools work on stored codes,
// so the output keeps the input's scale; an average rounds halves away from code zero.

#pragma once

#include <cstdint>

#include "runtime/ops/common.h"
#include "runtime/ops/window.h"

namespace octavo::ops {

extern const Family kPoolFamily;
extern const Operator kAveragePool;
extern const Operator kMaxPool;

// [height, width]
inline constexpr AttributeSpec kWindowSize{"window", AttributeType::kInts, 2,
                                           AttributeRole::kRequired};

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
