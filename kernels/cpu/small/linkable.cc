#include "kernels/cpu/small/linkable.h"

#include <string_view>

#include "kernels/cpu/reference/kernels.h"
#include "kernels/cpu/small/small.h"

// Defines octavo_BACKEND_NAME. With -fdata-sections each object is a section of its own, which the
// linker can drop.
#define OCTAVO_KERNEL(backend, stored_name, constant, prepare)                          \
  namespace {                                                                           \
  namespace backend##_##stored_name {                                                   \
    static_assert(std::string_view(ops::constant.name) == #stored_name);                \
    constexpr const Operator* kOperators[] = {&ops::constant};                          \
    constexpr Kernel kKernels[] = {{ops::constant.family, prepare}};                    \
    constexpr Backend kBackend{#backend, kKernels};                                     \
    constexpr const Backend* kBackends[] = {&kBackend};                                 \
  }                                                                                     \
  }                                                                                     \
  extern "C" OCTAVO_API constinit const octavo_kernel octavo_##backend##_##stored_name{ \
      backend##_##stored_name::kOperators, backend##_##stored_name::kBackends};

namespace octavo {

OCTAVO_KERNEL(small, conv, kConv, small::PrepareConvolution)
OCTAVO_KERNEL(small, depthwise_conv, kDepthwiseConv, small::PrepareDepthwise)
OCTAVO_KERNEL(small, fully_connected, kFullyConnected, small::PrepareConvolution)

#define OCTAVO_OPERATOR(name, constant) \
  OCTAVO_KERNEL(reference, name, constant, reference::KernelOf<ops::constant.family>().prepare)
#include "runtime/ops/all.inc"
#undef OCTAVO_OPERATOR

std::span<const LinkableKernel> LinkableKernels() {
  static constexpr LinkableKernel kKernels[] = {
      {"octavo_small_conv", &octavo_small_conv},
      {"octavo_small_depthwise_conv", &octavo_small_depthwise_conv},
      {"octavo_small_fully_connected", &octavo_small_fully_connected},
#define OCTAVO_OPERATOR(name, constant) {"octavo_reference_" #name, &octavo_reference_##name},
#include "runtime/ops/all.inc"
#undef OCTAVO_OPERATOR
  };
  return kKernels;
}

}  // namespace octavo
