#include "kernels/cpu/small/linkable.h"

#include "kernels/cpu/reference/reference.h"
#include "kernels/cpu/small/small.h"
#include "runtime/ops/all.h"

// With -fdata-sections each of these is a section of its own, which the linker can drop.
#define OCTAVO_KERNEL(backend, name, op, family, prepare)                        \
  namespace octavo {                                                             \
  namespace {                                                                    \
  namespace backend##_##name {                                                   \
    constexpr const Operator* kOperators[] = {&ops::op};                         \
    constexpr Kernel kKernels[] = {{&ops::family, backend::prepare}};            \
    constexpr Backend kBackend{#backend, kKernels};                              \
    constexpr const Backend* kBackends[] = {&kBackend};                          \
  }                                                                              \
  }                                                                              \
  }                                                                              \
  extern "C" OCTAVO_API constinit const octavo_kernel octavo_##backend##_##name{ \
      octavo::backend##_##name::kOperators, octavo::backend##_##name::kBackends};
#include "kernels/cpu/small/linkable.inc"
#undef OCTAVO_KERNEL

namespace octavo {

std::span<const LinkableKernel> LinkableKernels() {
#define OCTAVO_KERNEL(backend, name, ...) \
  {"octavo_" #backend "_" #name, &octavo_##backend##_##name},
  static constexpr LinkableKernel kKernels[] = {
#include "kernels/cpu/small/linkable.inc"
  };
#undef OCTAVO_KERNEL
  return kKernels;
}

}  // namespace octavo
