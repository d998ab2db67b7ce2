#include "runtime/ops/indexing.h"

#include <cstring>

#include "kernels/cpu/reference/reference.h"
#include "runtime/ops/walk.h"

namespace octavo::reference {
namespace {

// Every gather and scatter pairs slice i of a dense tensor with a slice of the input. That one is
// at `bases[i]`, plus a row of indices times their strides. Scatters copy the other way.
struct IndexingCall {
  Operand input;
  Operand indices;
  Operand updates;
  Operand output;
  size_t input_bytes;
  size_t element_bytes;
  bool wide_indices;

  ops::Walk bases = ops::Walk();
  ops::Walk index_rows = ops::Walk();  // Where each slice's indices start.
  Shape extents = {};                  // Of the indexed axes.
  int32_t inner = 1;                   // The stride of the last of them.
  int32_t slice_length = 1;

  Status Run(const Frame& frame) const {
    const auto* from = frame.Read<std::byte>(input);
    auto* to = frame.Write<std::byte>(output);
    if (updates.present()) std::memcpy(to, from, input_bytes);
    const size_t bytes = slice_length * element_bytes;
    for (int32_t i = 0; i < bases.size(); ++i) {
      size_t offset = 0;
      for (int axis = 0; axis < extents.rank(); ++axis) {
        const int32_t at = index_rows[i] + axis;
        const int64_t index =
            wide_indices ? frame.Read<int64_t>(indices)[at] : frame.Read<int32_t>(indices)[at];
        if (index < -extents[axis] || index >= extents[axis]) {
          return InvalidArgument("index {} is outside an axis of {}", index, extents[axis]);
        }
        offset = offset * extents[axis] + (index < 0 ? index + extents[axis] : index);
      }
      offset = (bases[i] + offset * inner) * element_bytes;
      if (updates.present()) {
        std::memcpy(to + offset, frame.Read<std::byte>(updates) + i * bytes, bytes);
      } else {
        std::memcpy(to + i * bytes, from + offset, bytes);
      }
    }
    return {};
  }

  void AddOuter(int64_t extent, int64_t base_step, int64_t index_step) {
    bases.AddOuter(static_cast<int32_t>(extent), static_cast<int32_t>(base_step));
    index_rows.AddOuter(static_cast<int32_t>(extent), static_cast<int32_t>(index_step));
  }
};

IndexingCall StartCall(const NodeView& node) {
  const TensorView input = node.input(0);
  return {input,
          node.input(ops::kIndices),
          node.input(ops::kUpdates),
          node.output(0),
          input.bytes(),
          input.bytes() / input.elements(),
          node.input(ops::kIndices).type == DataType::kInt64};
}

}  // namespace

bool PrepareGather(PrepareContext& context) {
  const NodeView& node = context.node();
  const Shape input = node.input(0).shape;
  const int32_t axis = node.get(ops::kAxis);
  const int32_t batch_dims = node.get(ops::kBatchDims);
  const int64_t batches = input.elements(0, batch_dims);
  const int64_t picks = node.input(ops::kIndices).elements() / batches;
  IndexingCall call = StartCall(node);
  call.extents = {input[axis]};
  call.inner = call.slice_length = ops::StrideOf(input, axis);
  call.AddOuter(picks, 0, 1);
  call.AddOuter(input.elements(batch_dims, axis), input.elements(axis, input.rank()), 0);
  call.AddOuter(batches, input.elements(batch_dims, input.rank()), picks);
  return context.Bind(call);
}

bool PrepareIndexRows(PrepareContext& context) {
  const Shape input = context.node().input(0).shape;
  const Shape indices = context.node().input(ops::kIndices).shape;
  IndexingCall call = StartCall(context.node());
  call.extents = Shape(Span<const int32_t>(input.begin(), indices.last()));
  call.inner = call.slice_length = ops::StrideOf(input, indices.last() - 1);
  call.AddOuter(indices.elements() / indices.last(), 0, indices.last());
  return context.Bind(call);
}

bool PrepareIndexElements(PrepareContext& context) {
  const Shape input = context.node().input(0).shape;
  const Shape indices = context.node().input(ops::kIndices).shape;
  const int32_t axis = context.node().get(ops::kAxis);
  IndexingCall call = StartCall(context.node());
  call.extents = {input[axis]};
  call.inner = ops::StrideOf(input, axis);
  for (int i = input.rank() - 1; i >= 0; --i) {
    call.AddOuter(indices[i], i == axis ? 0 : ops::StrideOf(input, i), ops::StrideOf(indices, i));
  }
  return context.Bind(call);
}

}  // namespace octavo::reference
