#include "kernels/cpu/targets/targets.h"

#ifdef __x86_64__

#include "kernels/cpu/targets/avx512_vectors.h"

OCTAVO_BEGIN_TARGET(OCTAVO_AVX512_FEATURES)
#include "kernels/cpu/simd/backend.h"
OCTAVO_END_TARGET

namespace octavo::targets {

constexpr Backend kAvx512{"avx512", simd::kKernels<Avx512>};

const tuned::Microkernels& Avx512Microkernels() { return simd::kMicrokernels<Avx512>; }

}  // namespace octavo::targets

#endif
