// NumPy's broadcasting of two shapes.

#pragma once

#include <array>
#include <cstdint>

#include "runtime/node.h"
#include "runtime/status.h"
#include "runtime/tensor.h"

namespace octavo::ops {

Status BroadcastShapes(const Shape& left, const Shape& right, Shape& result);

// A Family::infer that broadcasts all inputs.
Status InferBroadcast(const NodeView& node, int output, Shape& shape);

// A walk over two broadcast operands, in rows that are as long as possible. Within a row each
// operand either advances by one element or stays.
class Broadcast {
 public:
  // The shapes passed BroadcastShapes.
  Broadcast(const Shape& left, const Shape& right);

  int32_t rows() const { return rows_; }
  int32_t row_length() const { return axes_[0].extent; }
  int32_t left_step() const { return axes_[0].left_step; }
  int32_t right_step() const { return axes_[0].right_step; }

  struct Offsets {
    int32_t left = 0;
    int32_t right = 0;
  };
  // Where a row starts in each operand. In the result it starts at row * row_length().
  Offsets RowStart(int32_t row) const;

 private:
  struct Axis {
    int32_t extent = 1;
    int32_t left_step = 1;
    int32_t right_step = 1;
  };
  std::array<Axis, kMaxRank> axes_;  // Innermost first, with neighbours merged where they can be.
  int32_t rank_ = 0;
  int32_t rows_ = 1;
};

}  // namespace octavo::ops
