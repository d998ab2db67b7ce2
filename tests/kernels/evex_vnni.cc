#include "tests/kernels/evex_vnni.h"

#ifdef __x86_64__
#include "kernels/cpu/targets/avxvnni_vectors.h"
#endif

namespace octavo::testing {

const Backend* EvexVnni() {
#ifdef __x86_64__
  static constexpr Backend kBackend{"evex", targets::kAvxVnniKernels<targets::Encoding::kEvex>};
#else
  static constexpr Backend kBackend{"evex", {}};
#endif
  return &kBackend;
}

}  // namespace octavo::testing
