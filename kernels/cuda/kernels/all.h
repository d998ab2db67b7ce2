// Every kernel, for the files that compile them for a device.

#pragma once

#include "kernels/cuda/kernels/byte_product.h"
#include "kernels/cuda/kernels/codes.h"
#include "kernels/cuda/kernels/depthwise.h"
#include "kernels/cuda/kernels/floats.h"
#include "kernels/cuda/kernels/general_product.h"
#include "kernels/cuda/kernels/operands.h"
#include "kernels/cuda/kernels/thin_product.h"
#include "kernels/cuda/kernels/wide_products.h"

namespace octavo::cuda {

// What each thread of a launch does.
template <typename Kernel>
OCTAVO_DEVICE void RunThread(const Kernel& kernel) {
  AdmitNextKernel();
  // A tiled product first works out its addresses and fetches weights, and then waits by itself.
  if constexpr (requires { kernel.grid.steps; }) {
    if (!kernel.has_constant_weights) AwaitEarlierKernels();
  } else {
    AwaitEarlierKernels();
  }
  if constexpr (requires { kernel.blocks(); }) {
    Run(kernel);
  } else if (GlobalIndex() < kernel.count) {
    Compute(kernel, static_cast<int32_t>(GlobalIndex()));
  }
}

}  // namespace octavo::cuda
