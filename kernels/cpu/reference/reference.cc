#include "kernels/cpu/reference/reference.h"

#include "kernels/cpu/reference/kernels.h"

namespace octavo::reference {

constexpr Backend kBackend{"reference", kKernels};

}  // namespace octavo::reference
