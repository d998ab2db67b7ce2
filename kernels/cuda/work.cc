#include "kernels/cuda/work.h"

#include "kernels/cuda/translate.h"
#include "kernels/cuda/translate_bytes.h"

namespace octavo::cuda {

Unit FindUnit(const PrepareContext& context) {
  const NodeView& node = context.node();
  const bool is_layer = IsByteLayer(node);
  if (is_layer || node.op().traits.arithmetic) {
    const ByteGroup group = FindByteGroup(context, is_layer);
    if (group.nodes > 0) return {group.nodes, group};
  }
  // A layer with row scales has a kernel of its own, and the rest of its group follows.
  if (node.input_count() > 0 && node.output_count() == 1 && !node.input(0).quantization.per_row()) {
    const RowGroup group = FindRowGroup(context);
    if (group.nodes > 1 && group.is_worthwhile()) return {group.nodes, group};
  }
  return {};
}

}  // namespace octavo::cuda
