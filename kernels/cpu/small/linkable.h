// The kernels that a model's C header can name, so that the linker keeps only those.

#pragma once

#include <span>

#include "runtime/c_api.h"

namespace octavo {

struct LinkableKernel {
  const char* symbol;
  const octavo_kernel* kernel;  // One operator, and a back end of one kernel.
};

// In order of preference. Every operator has at least one.
std::span<const LinkableKernel> LinkableKernels();

}  // namespace octavo
