// The kernels that a model's C header can name, so that the linker keeps only those.

#pragma once

#include "runtime/c_api.h"

namespace octavo {

struct LinkableKernel {
  const char* symbol;
  const octavo_kernel* kernel;
};

// For the loader, in order of preference. Each is one operator and a back end of one kernel. Every
// operator has a small one, which may decline all nodes, and a reference one, which declines none.
Span<const LinkableKernel> LinkableKernels();

// For the steps of a plan: octavo_plan_CALL and octavo_plan_CALL_int8 for each small call, and
// octavo_plan_reference_OPERATOR.
Span<const LinkableKernel> PlanKernels();

}  // namespace octavo
