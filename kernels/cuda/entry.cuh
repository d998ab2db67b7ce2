// Makes a CUDA kernel of a command.

#pragma once

#include "kernels/cuda/commands/all.h"
#include "kernels/cuda/kernels/all.h"

namespace octavo::cuda {

// Turing has the shared memory for hardly more than one block of a product, and its copies pass
// through registers.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
inline constexpr bool kSharesRegisters = false;
#else
inline constexpr bool kSharesRegisters = true;
#endif

template <typename Kernel>
constexpr int ResidentOf() {
  if constexpr (kSharesRegisters && requires { Kernel::kResident; }) {
    return Kernel::kResident;
  } else {
    return 1;  // Which stops the assembler from spilling registers to fit more blocks.
  }
}

// __grid_constant__ lets a kernel refer to its parameters without a copy in each thread.
template <typename Kernel>
__global__ void __launch_bounds__(ThreadsOf<Kernel>(), ResidentOf<Kernel>())
    Entry(const __grid_constant__ Kernel kernel) {
  RunThread(kernel);
}

// Of a command whose kernel is ByWarpgroups. Those are compiled apart, for sm_90a alone.
const void* WarpgroupEntry(const Command& command);

}  // namespace octavo::cuda
