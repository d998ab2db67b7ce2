#include "runtime/plan/stored_node.h"

namespace octavo::plan {

octavo_status StoredNodeCall::Run(const CallMemory& memory, const Operator* op,
                                  bool (*prepare)(PrepareContext& context),
                                  octavo_error* error) const {
  const Model node = Model::Trusted(memory.Read(model), {&op, 1}, static_cast<int>(tensor_count));
  PrepareContext context(node, 0, 1, 1, BumpAllocator({memory.scratch, call_bytes}));
  if (!prepare(context) || context.bound().call == nullptr)
    return Refuse(OCTAVO_UNSUPPORTED, "a kernel does not match the header: convert again", error);
  const Frame frame{memory.arena, memory.Read(offsets), memory.scratch + call_bytes};
  return Report(context.bound().run(context.bound().call, frame), error);
}

}  // namespace octavo::plan
