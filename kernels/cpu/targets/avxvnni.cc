#include "kernels/cpu/targets/targets.h"

#ifdef __x86_64__

#include "kernels/cpu/targets/avxvnni_vectors.h"

namespace octavo::targets {

constexpr Backend kAvxVnni{"avxvnni", kAvxVnniKernels<Encoding::kVex>};

}  // namespace octavo::targets

#endif
