#include "kernels/cpu/targets/targets.h"

#ifdef __x86_64__

#include "kernels/cpu/targets/amx_gemm.h"

namespace octavo::targets {
namespace {

// In assembly, because GCC 12's intrinsics do not tell the compiler what memory they touch.
struct HardwareTiles {
  static void Configure(const TileConfig& config) { asm volatile("ldtilecfg %0" : : "m"(config)); }
  static void Release() { asm volatile("tilerelease"); }
  static void ZeroSums() {
    asm volatile("tilezero %%tmm0\n\ttilezero %%tmm1\n\ttilezero %%tmm2\n\ttilezero %%tmm3" : :);
  }

  template <int kTile>
  static void Load(const void* from, ptrdiff_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
  }
  template <int kTile>
  static void Store(void* to, ptrdiff_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
  }
  // Unsigned data times signed weights.
  template <int kSums, int kData, int kWeights>
  static void Dot() {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kData), "i"(kWeights));
  }
};

}  // namespace

constexpr Backend kAmx{"amx", kAmxKernels<HardwareTiles>};

}  // namespace octavo::targets

#endif
