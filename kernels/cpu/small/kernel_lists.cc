// These are apart from the kernels, because a file's strings are linked all or none.

#include "kernels/cpu/small/linkable.h"
#include "kernels/cpu/small/small.h"

#define OCTAVO_CALL(name, Call) \
  OCTAVO_SYMBOL(octavo_plan_##name) OCTAVO_SYMBOL(octavo_plan_##name##_int8)

#define OCTAVO_SYMBOL(symbol) extern "C" const octavo_kernel symbol;
OCTAVO_SMALL_CALLS(OCTAVO_CALL)
#define OCTAVO_OPERATOR(name, constant)   \
  OCTAVO_SYMBOL(octavo_small_##name##_v2) \
  OCTAVO_SYMBOL(octavo_reference_##name) OCTAVO_SYMBOL(octavo_plan_reference_##name)
#include "runtime/ops/all.inc"
#undef OCTAVO_OPERATOR
#undef OCTAVO_SYMBOL

#define OCTAVO_SYMBOL(symbol) {#symbol, &(symbol)},

namespace octavo {

Span<const LinkableKernel> LinkableKernels() {
  static constexpr LinkableKernel kKernels[] = {
#define OCTAVO_OPERATOR(name, constant) OCTAVO_SYMBOL(octavo_small_##name##_v2)
#include "runtime/ops/all.inc"
#undef OCTAVO_OPERATOR
#define OCTAVO_OPERATOR(name, constant) OCTAVO_SYMBOL(octavo_reference_##name)
#include "runtime/ops/all.inc"
#undef OCTAVO_OPERATOR
  };
  return kKernels;
}

Span<const LinkableKernel> PlanKernels() {
  static constexpr LinkableKernel kKernels[] = {OCTAVO_SMALL_CALLS(OCTAVO_CALL)
#define OCTAVO_OPERATOR(name, constant) OCTAVO_SYMBOL(octavo_plan_reference_##name)
#include "runtime/ops/all.inc"
#undef OCTAVO_OPERATOR
  };
  return kKernels;
}

}  // namespace octavo
