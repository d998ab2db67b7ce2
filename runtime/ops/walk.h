// A walk over a tensor in some order other than its own: transposed, sliced, tiled or broadcast.

#pragma once

#include <array>
#include <cstdint>

#include "runtime/tensor.h"

namespace octavo::ops {

// Nested loops, each of which adds a step to one offset. The innermost is a row.
class Walk {
 public:
  explicit Walk(int32_t start = 0) : start_(start) {}

  // Wraps a loop around those so far. One that continues the last is merged with it.
  void AddOuter(int32_t extent, int32_t step) {
    if (extent == 1) return;
    if (depth_ > 0 && step == int64_t{loops_[depth_ - 1].step} * loops_[depth_ - 1].extent) {
      loops_[depth_ - 1].extent *= extent;
    } else {
      loops_[depth_++] = {extent, step};
    }
    size_ *= extent;
  }

  constexpr int32_t size() const { return size_; }
  constexpr int32_t rows() const { return size_ / row_length(); }
  constexpr int32_t row_length() const { return loops_[0].extent; }
  constexpr int32_t row_step() const { return loops_[0].step; }

  // The loops, innermost first.
  constexpr int depth() const { return depth_; }
  constexpr int32_t extent(int loop) const { return loops_[loop].extent; }
  constexpr int32_t step(int loop) const { return loops_[loop].step; }

  constexpr int32_t RowStart(int32_t row) const {
    int32_t offset = start_;
    for (int i = 1; i < depth_; ++i) {
      offset += row % loops_[i].extent * loops_[i].step;
      row /= loops_[i].extent;
    }
    return offset;
  }
  constexpr int32_t operator[](int32_t index) const {
    return RowStart(index / row_length()) + index % row_length() * row_step();
  }

  template <typename Visit>
  constexpr void ForEach(const Visit& visit) const {
    for (int32_t row = 0, count = rows(); row < count; ++row) {
      const int32_t first = RowStart(row);
      for (int32_t i = 0; i < row_length(); ++i) visit(first + i * row_step());
    }
  }

 private:
  struct Loop {
    int32_t extent = 1;
    int32_t step = 1;
  };
  std::array<Loop, 2 * kMaxRank> loops_;  // Innermost first. Tiling takes two for each axis.
  int32_t depth_ = 0;
  int32_t size_ = 1;
  int32_t start_;
};

// The distance between neighbours along an axis of a row-major tensor.
inline int32_t StrideOf(const Shape& shape, int axis) {
  return static_cast<int32_t>(shape.elements(axis + 1, shape.rank()));
}

// For each element of `result`, the one of `operand` that broadcasts to it.
inline Walk BroadcastWalk(const Shape& operand, const Shape& result) {
  Walk walk;
  for (int axis = result.rank() - 1, own = operand.rank() - 1; axis >= 0; --axis, --own) {
    walk.AddOuter(result[axis], own < 0 || operand[own] == 1 ? 0 : StrideOf(operand, own));
  }
  return walk;
}

}  // namespace octavo::ops
