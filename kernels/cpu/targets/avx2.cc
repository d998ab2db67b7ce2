#include "kernels/cpu/targets/targets.h"

#ifdef __x86_64__

#include "kernels/cpu/targets/avx2_vectors.h"

namespace octavo::targets {

constexpr Backend kAvx2{"avx2", simd::kKernels<Avx2>};

const tuned::Microkernels& Avx2Microkernels() { return simd::kMicrokernels<Avx2>; }

}  // namespace octavo::targets

#endif
