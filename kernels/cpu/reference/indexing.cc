#include <cstring>

#include "kernels/cpu/reference/reference.h"
#include "runtime/ops/index_walks.h"

namespace octavo::reference {
namespace {

// Every gather and scatter. Scatters copy the other way.
struct IndexingCall : ops::IndexWalks {
  Operand input;
  Operand indices;
  Operand updates;
  Operand output;
  size_t input_bytes;
  size_t element_bytes;
  bool wide_indices;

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
};

bool BindIndexing(PrepareContext& context, const ops::IndexWalks& walks) {
  const NodeView& node = context.node();
  const TensorView input = node.input(0);
  return context.Bind(IndexingCall{walks, input, node.input(ops::kIndices),
                                   node.input(ops::kUpdates), node.output(0), input.bytes(),
                                   input.bytes() / input.elements(),
                                   node.input(ops::kIndices).type == DataType::kInt64});
}

}  // namespace

bool PrepareGather(PrepareContext& context) {
  return BindIndexing(context, ops::ReadGather(context.node()));
}

bool PrepareIndexRows(PrepareContext& context) {
  return BindIndexing(context, ops::ReadIndexRows(context.node()));
}

bool PrepareIndexElements(PrepareContext& context) {
  return BindIndexing(context, ops::ReadIndexElements(context.node()));
}

}  // namespace octavo::reference
