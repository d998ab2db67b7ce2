// Every kernel, for the one file that compiles them for a device.

#pragma once

#include "kernels/cuda/kernels/codes.h"
#include "kernels/cuda/kernels/floats.h"
#include "kernels/cuda/kernels/tensor_product.h"

namespace octavo::cuda {

// What each thread of a launch does.
template <typename Kernel>
OCTAVO_DEVICE void RunThread(const Kernel& kernel) {
  if constexpr (requires { kernel.blocks(); }) {
    Run(kernel);
  } else if (GlobalIndex() < kernel.count) {
    Compute(kernel, static_cast<int32_t>(GlobalIndex()));
  }
}

}  // namespace octavo::cuda
