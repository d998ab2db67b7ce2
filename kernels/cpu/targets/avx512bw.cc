// AVX-512 without VNNI, as a target: AVX2's multiplies, on vectors twice as wide. It takes only
// layers, recurrent ones included, and matrix products, and leaves the rest to the back end after
// it.

#include "kernels/cpu/targets/targets.h"

#ifdef __x86_64__

#include "kernels/cpu/targets/avx512_vectors.h"

OCTAVO_BEGIN_TARGET(OCTAVO_AVX512_FEATURES)
#include "kernels/cpu/simd/backend.h"

namespace octavo::targets {
namespace {

struct Avx512Bw : Avx512 {
  static constexpr bool kHasBytes = false;
  static constexpr bool kHasSaturatingBytes = true;

  static I32 DotBytes(I32 sums, I32 data, I32 weights) = delete;
  static OCTAVO_INLINE I16 MultiplyBytes(I32 data, I32 weights) {
    return (I16)_mm512_maddubs_epi16((__m512i)data, (__m512i)weights);
  }
  static OCTAVO_INLINE I16 DotSaturating(I16 sums, I32 data, I32 weights) {
    I16 products;
    asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
        : "+v"(sums), "=&v"(products)
        : "v"(data), "vm"(weights));
    return sums;
  }
  static OCTAVO_INLINE I32 DotPairs(I32 sums, I32 data, I32 weights) {
    I32 products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sums), "=&v"(products)
        : "v"(data), "vm"(weights));
    return sums;
  }
  // Adds as unsigned, which may wrap: only the sums of channels that are kept must fit 16 bits.
  static OCTAVO_INLINE I32 DotSums(I32 sums, I32 a, I32 b, I32 c, I32 d) {
    return Opaque(DotPairs(sums, (I32)((U16)a + (U16)b), (I32)((U16)c + (U16)d)));
  }
};

}  // namespace
}  // namespace octavo::targets

OCTAVO_END_TARGET

namespace octavo::targets {
namespace {

template <bool (*kPrepare)(PrepareContext&, const tuned::Microkernels&)>
constexpr auto kWithPairs = simd::With<kPrepare, simd::kMicrokernels<Avx512Bw>>;

constexpr std::array kKernels = {
    Kernel{&ops::kWeightedSumFamily, kWithPairs<tuned::PrepareImageRun>},
    Kernel{&ops::kWeightedSumFamily, kWithPairs<tuned::PrepareWeightedSum>},
    Kernel{&ops::kTransposeConvFamily, simd::UnlessStrict<kWithPairs<tuned::PrepareTransposeConv>>},
    Kernel{&ops::kMatMulFamily, kWithPairs<tuned::PrepareMatMul>},
    Kernel{&ops::kRecurrentFamily,
           simd::UnlessStrict<kWithPairs<simd::PrepareRecurrent<Avx512Bw>>>},
};

}  // namespace

constexpr Backend kAvx512Bw{"avx512bw", kKernels};

}  // namespace octavo::targets

#endif
