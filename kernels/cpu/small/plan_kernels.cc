// The symbols that PlanKernels lists.

#include "kernels/cpu/reference/kernels.h"
#include "kernels/cpu/small/small.h"
#include "runtime/plan/stored_node.h"

namespace octavo {
namespace {

template <typename Call, bool kInt8>
octavo_status RunSmall(const void* call, const CallMemory& memory, octavo_error* /*error*/) {
  if constexpr (kInt8) {
    static_cast<const Call*>(call)->RunInt8(memory);
  } else {
    static_cast<const Call*>(call)->Run(memory);
  }
  return OCTAVO_OK;
}

template <const auto* op>
octavo_status RunReference(const void* call, const CallMemory& memory, octavo_error* error) {
  constexpr Kernel kKernel = reference::KernelOf<op->family>();
  return static_cast<const plan::StoredNodeCall*>(call)->Run(memory, op, kKernel.prepare, error);
}

}  // namespace

#define OCTAVO_KERNEL(symbol, ...) \
  extern "C" OCTAVO_API OCTAVO_CONSTINIT const octavo_kernel symbol{nullptr, __VA_ARGS__};
#define OCTAVO_CALL(name, Call)                                   \
  OCTAVO_KERNEL(octavo_plan_##name, RunSmall<small::Call, false>) \
  OCTAVO_KERNEL(octavo_plan_##name##_int8, RunSmall<small::Call, true>)
OCTAVO_SMALL_CALLS(OCTAVO_CALL)
#undef OCTAVO_CALL
#define OCTAVO_OPERATOR(name, constant) \
  OCTAVO_KERNEL(octavo_plan_reference_##name, RunReference<&ops::constant>)
#include "runtime/ops/all.inc"
#undef OCTAVO_OPERATOR

}  // namespace octavo
