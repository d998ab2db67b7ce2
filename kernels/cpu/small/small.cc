#include "kernels/cpu/small/small.h"

namespace octavo::small {
namespace {

#define OCTAVO_KERNEL(family, Call) {&ops::family, Prepare<Call>},
constexpr Kernel kKernels[] = {OCTAVO_SMALL_FAMILIES(OCTAVO_KERNEL)};
#undef OCTAVO_KERNEL

}  // namespace

constexpr Backend kBackend{"small", kKernels};

}  // namespace octavo::small
