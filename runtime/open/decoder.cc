#include "runtime/open/decoder.h"

#include "runtime/ops/cached_attention.h"

namespace octavo {
namespace {

// State is listed among the first tensors, so most models are spared a search of their nodes.
bool HasState(const Model& model) {
  for (int i = 0; i < model.arena_tensor_count() && model.placement(TensorId{i}).first_use < 0;
       ++i) {
    if (model.tensor(TensorId{i}).kind == TensorKind::kState) return true;
  }
  return false;
}

}  // namespace

int32_t ContextOf(const Model& model) {
  if (!HasState(model)) return 0;
  for (int i = 0; i < model.node_count(); ++i) {
    const ModelNode node = model.node(i);
    // By name, so that firmware does not link the operator unless it has it.
    if (SameName(node.op().name, "advance")) return node.get(ops::kContext);
  }
  return 0;
}

}  // namespace octavo
