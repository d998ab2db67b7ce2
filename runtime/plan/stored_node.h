// A step of a plan for a node that has only a reference kernel.
//
// Those calls hold pointers and functions, so the converter cannot store them. It stores the node
// as a model of its own, which it has checked, and the call is bound in scratch each time it runs.

#pragma once

#include "runtime/plan/format.h"

namespace octavo::plan {

struct StoredNodeCall {
  Constant<std::byte> model;
  Constant<uint32_t> offsets;  // Where that model's tensors are in the plan's arena.
  uint32_t tensor_count;
  uint32_t call_bytes;  // The start of the scratch. The kernel's own follows.

  octavo_status Run(const CallMemory& memory, const Operator* op,
                    bool (*prepare)(PrepareContext& context), octavo_error* error) const;
};
static_assert(sizeof(StoredNodeCall) == 24);

}  // namespace octavo::plan
