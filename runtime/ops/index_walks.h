// Which elements the indices of a gather or a scatter address.

#pragma once

#include "runtime/ops/indexing.h"
#include "runtime/ops/walk.h"

namespace octavo::ops {

// Slice i of a dense tensor is paired with a slice of the input. That one is at `bases[i]`, plus a
// row of indices times their strides.
struct IndexWalks {
  void AddOuter(int64_t extent, int64_t base_step, int64_t index_step) {
    bases.AddOuter(static_cast<int32_t>(extent), static_cast<int32_t>(base_step));
    index_rows.AddOuter(static_cast<int32_t>(extent), static_cast<int32_t>(index_step));
  }

  Walk bases = Walk();
  Walk index_rows = Walk();  // Where each slice's indices start.
  Shape extents = {};        // Of the indexed axes.
  int32_t inner = 1;         // The stride of the last of them.
  int32_t slice_length = 1;
};

inline IndexWalks ReadGather(const NodeView& node) {
  const Shape input = node.input(0).shape;
  const int32_t axis = node.get(kAxis);
  const int32_t batch_dims = node.get(kBatchDims);
  const int64_t batches = input.elements(0, batch_dims);
  const int64_t picks = node.input(kIndices).elements() / batches;
  IndexWalks walks;
  walks.extents = {input[axis]};
  walks.inner = walks.slice_length = StrideOf(input, axis);
  walks.AddOuter(picks, 0, 1);
  walks.AddOuter(input.elements(batch_dims, axis), input.elements(axis, input.rank()), 0);
  walks.AddOuter(batches, input.elements(batch_dims, input.rank()), picks);
  return walks;
}

// Of `gather_nd` and `scatter_nd`.
inline IndexWalks ReadIndexRows(const NodeView& node) {
  const Shape input = node.input(0).shape;
  const Shape indices = node.input(kIndices).shape;
  IndexWalks walks;
  walks.extents = Shape(Span<const int32_t>(input.begin(), indices.last()));
  walks.inner = walks.slice_length = StrideOf(input, indices.last() - 1);
  walks.AddOuter(indices.elements() / indices.last(), 0, indices.last());
  return walks;
}

// Of `gather_elements` and `scatter_elements`.
inline IndexWalks ReadIndexElements(const NodeView& node) {
  const Shape input = node.input(0).shape;
  const Shape indices = node.input(kIndices).shape;
  const int32_t axis = node.get(kAxis);
  IndexWalks walks;
  walks.extents = {input[axis]};
  walks.inner = StrideOf(input, axis);
  for (int i = input.rank() - 1; i >= 0; --i)
    walks.AddOuter(indices[i], i == axis ? 0 : StrideOf(input, i), StrideOf(indices, i));
  return walks;
}

}  // namespace octavo::ops
