// AVX-VNNI, as a target: AVX2 with exact dot products. It takes only the nodes that have products,
// and leaves the rest to the back end after it.

#pragma once

#include "kernels/cpu/targets/avx2_vectors.h"
#include "kernels/cpu/targets/targets.h"

OCTAVO_BEGIN_TARGET(OCTAVO_AVX2_FEATURES)

namespace octavo::targets {

// AVX-512 has the same two instructions under another prefix, with which tests can run the kernels.
enum class Encoding : uint8_t { kVex, kEvex };

template <Encoding kEncoding>
struct AvxVnni : Avx2 {
  static constexpr bool kHasBytes = true;
  static constexpr bool kHasSaturatingBytes = false;

  static OCTAVO_INLINE I32 DotBytes(I32 sums, I32 data, I32 weights) {
    if constexpr (kEncoding == Encoding::kVex) {
      asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(data), "xm"(weights));
    } else {
      asm("%{evex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(data), "xm"(weights));
    }
    return sums;
  }
  static OCTAVO_INLINE I32 DotPairs(I32 sums, I32 data, I32 weights) {
    if constexpr (kEncoding == Encoding::kVex) {
      asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(data), "xm"(weights));
    } else {
      asm("%{evex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(data), "xm"(weights));
    }
    return sums;
  }
};

}  // namespace octavo::targets

OCTAVO_END_TARGET

namespace octavo::targets {

template <Encoding kEncoding>
const tuned::Microkernels& AvxVnniMicrokernels() {
  using tuned::Epilogue;
  using tuned::Word;
  using V = AvxVnni<kEncoding>;
  static const tuned::Microkernels kKernels = [] {
    tuned::Microkernels kernels = Avx2Microkernels();
    kernels.has_bytes = true;
    kernels.winograd = {};
    kernels.winograd[tuned::kLargePatches] = &simd::kWinogradKernels<V, 4>;
    kernels.row = simd::RowProduct<V>;
    kernels.in_place = simd::MultiplyInPlace<V>;
    simd::AddArithmetic<V, Word::kBytes, Epilogue::kNarrow>(kernels);
    simd::AddArithmetic<V, Word::kBytes, Epilogue::kSums>(kernels);
    simd::AddArithmetic<V, Word::kPairs, Epilogue::kWide>(kernels);
    simd::AddArithmetic<V, Word::kPairs, Epilogue::kSums>(kernels);
    return kernels;
  }();
  return kKernels;
}

template <Encoding kEncoding, bool (*kPrepare)(PrepareContext&, const tuned::Microkernels&)>
bool WithDots(PrepareContext& context) {
  return kPrepare(context, AvxVnniMicrokernels<kEncoding>());
}

template <Encoding kEncoding>
inline constexpr std::array kAvxVnniKernels = {
    Kernel{&ops::kWeightedSumFamily, WithDots<kEncoding, tuned::PrepareImageRun>},
    Kernel{&ops::kWeightedSumFamily, WithDots<kEncoding, tuned::PrepareWeightedSum>},
    Kernel{&ops::kTransposeConvFamily,
           simd::UnlessStrict<WithDots<kEncoding, tuned::PrepareTransposeConv>>},
    Kernel{&ops::kMatMulFamily, WithDots<kEncoding, tuned::PrepareMatMul>},
    Kernel{&ops::kAttentionFamily, simd::PrepareIntegerAttention<AvxVnni<kEncoding>>},
    Kernel{&ops::kCachedAttentionFamily, simd::PrepareCachedAttention<AvxVnni<kEncoding>>},
    Kernel{&ops::kRecurrentFamily,
           simd::UnlessStrict<WithDots<kEncoding, simd::PrepareRecurrent<Avx2>>>},
};

}  // namespace octavo::targets
