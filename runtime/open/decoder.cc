#include "runtime/open/decoder.h"

#include "runtime/ops/cached_attention.h"

namespace octavo {

int32_t ContextOf(const Model& model) {
  for (int i = 0; i < model.node_count(); ++i) {
    const ModelNode node = model.node(i);
    // By name, so that firmware does not link the operator unless it has it.
    if (SameName(node.op().name, "advance")) return node.get(ops::kContext);
  }
  return 0;
}

}  // namespace octavo
