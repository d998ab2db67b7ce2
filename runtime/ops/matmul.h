// The product of two stacks of matrices, whose leading axes broadcast. The arithmetic is that of
// a weighted sum, with the right side as weights under one scale.

#pragma once

#include <cstdint>

#include "runtime/ops/walk.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo::ops {

extern const Family kMatMulFamily;
inline constexpr Operator kMatMul{
    "matmul",
    &kMatMulFamily,
    {.output = OutputRange::kMeasured, .weights = kFilter, .weight_axis = QuantizationRule::kNone}};

// [left, right]: 1 exchanges that side's last two axes first.
inline constexpr ListAttribute<int32_t> kTransposed{"transposed", AttributeRole::kOptional, 2};

struct MatMul {
  // One side, as vectors of `depth`: the rows of the left, or the columns of the right.
  struct Side {
    int32_t count = 0;
    int32_t step = 0;        // From one vector to the next.
    int32_t depth_step = 0;  // Within a vector.
    Walk matrices = Walk();  // The index of the matrix that each of the result's uses.
  };

  Side left;
  Side right;
  int32_t depth = 0;
};

// For a node that passed CheckNode.
MatMul ReadMatMul(const NodeView& node);

}  // namespace octavo::ops
