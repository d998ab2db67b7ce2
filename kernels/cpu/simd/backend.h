// Makes a back end's kernels from a target.

#pragma once

#include "kernels/cpu/simd/arg_extreme.h"
#include "kernels/cpu/simd/attention.h"
#include "kernels/cpu/simd/bands.h"
#include "kernels/cpu/simd/binary.h"
#include "kernels/cpu/simd/cached_attention.h"
#include "kernels/cpu/simd/copies.h"
#include "kernels/cpu/simd/depthwise.h"
#include "kernels/cpu/simd/gemm.h"
#include "kernels/cpu/simd/image.h"
#include "kernels/cpu/simd/in_place.h"
#include "kernels/cpu/simd/integer_norm.h"
#include "kernels/cpu/simd/recurrent.h"
#include "kernels/cpu/simd/row_group.h"
#include "kernels/cpu/simd/row_product.h"
#include "kernels/cpu/simd/rows.h"
#include "kernels/cpu/simd/sliding.h"
#include "kernels/cpu/simd/split_words.h"
#include "kernels/cpu/simd/stage.h"
#include "kernels/cpu/simd/unary.h"
#include "kernels/cpu/simd/wide_tables.h"
#include "kernels/cpu/simd/winograd.h"

namespace octavo::simd {

template <typename V, Word kWord, Epilogue kEpilogue>
constexpr void AddArithmetic(Microkernels& kernels) {
  auto& gemm = kernels.gemm[static_cast<int>(kWord)][static_cast<int>(kEpilogue)];
  gemm[0] = Gemm<V, kWord, kEpilogue, 1>;
  gemm[1] = Gemm<V, kWord, kEpilogue, 2>;
  if constexpr (V::kMaxVectors == 4) gemm[2] = Gemm<V, kWord, kEpilogue, 4>;
  kernels.depthwise[static_cast<int>(kWord)][static_cast<int>(kEpilogue)] =
      Depthwise<V, kWord, kEpilogue>;
  kernels.stage_bands[static_cast<int>(kWord)] = StageBands<V, kWord>;
  auto& sliding = kernels.sliding[static_cast<int>(kWord)][static_cast<int>(kEpilogue)];
  if constexpr (kEpilogue != Epilogue::kSums) sliding[0] = Sliding<V, kWord, kEpilogue, 1>;
  // Narrower vectors waste too little on a last few channels.
  if constexpr (kWord == Word::kBytes && kEpilogue == Epilogue::kNarrow && V::kLanes >= 16) {
    kernels.paired_gemm = {Gemm<V, kWord, kEpilogue, 1, 1>, Gemm<V, kWord, kEpilogue, 1, 2>,
                           Gemm<V, kWord, kEpilogue, 2, 3>};
    sliding[1] = Sliding<V, kWord, kEpilogue, 2>;
    sliding[2] = Sliding<V, kWord, kEpilogue, 4>;
  }
}

template <typename V>
constexpr Microkernels MakeMicrokernels() {
  Microkernels kernels{V::kLanes, V::kMaxVectors, V::kHasBytes, V::kUnsignedData, Stage<V>};
  if constexpr (V::kHasBytes) {
    AddArithmetic<V, Word::kBytes, Epilogue::kNarrow>(kernels);
    AddArithmetic<V, Word::kBytes, Epilogue::kSums>(kernels);
  } else {
    // This form saves 2.25 times, which widening bytes to pairs would all but undo.
    kernels.winograd[kSmallPatches] = &kWinogradKernels<V, 2>;
    kernels.widen = WidenWeights<V>;
  }
  kernels.winograd[kLargePatches] = &kWinogradKernels<V, 4>;
  kernels.row_group = RowGroupKernel<V>::Run;
  kernels.in_place = MultiplyInPlace<V>;
  kernels.split_words = SplitWords<V>;
  kernels.join_sums = JoinSums<V>;
  kernels.expand = ExpandWeights<V>;
  if constexpr (V::kHasBytes || V::kHasSaturatingBytes) kernels.row = RowProduct<V>;
  AddArithmetic<V, Word::kPairs, Epilogue::kNarrow>(kernels);
  AddArithmetic<V, Word::kPairs, Epilogue::kWide>(kernels);
  AddArithmetic<V, Word::kPairs, Epilogue::kSums>(kernels);
  AddArithmetic<V, Word::kFloat, Epilogue::kFloat>(kernels);
  return kernels;
}

template <typename V>
inline constexpr Microkernels kMicrokernels = MakeMicrokernels<V>();

template <bool (*kPrepare)(PrepareContext&, const Microkernels&), const Microkernels& kKernels>
bool With(PrepareContext& context) {
  return kPrepare(context, kKernels);
}

// For a kernel whose floats round otherwise than the reference's.
template <bool (*kPrepare)(PrepareContext&)>
bool UnlessStrict(PrepareContext& context) {
  return !context.node().get(kStrict) && kPrepare(context);
}

template <typename V, const Microkernels& kProducts = kMicrokernels<V>>
inline constexpr std::array kKernels = {
    Kernel{&ops::kWeightedSumFamily, With<PrepareImageRun, kProducts>},
    Kernel{&ops::kWeightedSumFamily, With<PrepareWeightedSum, kProducts>},
    Kernel{&ops::kTransposeConvFamily, UnlessStrict<With<PrepareTransposeConv, kProducts>>},
    Kernel{&ops::kMatMulFamily, With<PrepareMatMul, kProducts>},
    Kernel{&ops::kRecurrentFamily, UnlessStrict<With<PrepareRecurrent<V>, kProducts>>},
    Kernel{&ops::kAttentionFamily, PrepareIntegerAttention<V>},
    Kernel{&ops::kAttentionFamily, PrepareFloatAttention<V>},
    Kernel{&ops::kCachedAttentionFamily, PrepareCachedAttention<V>},
    Kernel{&ops::kBinaryFamily, With<PrepareRowGroup, kProducts>},
    Kernel{&ops::kUnaryFamily, With<PrepareRowGroup, kProducts>},
    Kernel{&ops::kLayerNormFamily, With<PrepareRowGroup, kProducts>},
    Kernel{&ops::kQuantizeFamily, With<PrepareRowGroup, kProducts>},
    Kernel{&ops::kBinaryFamily, PrepareTable<V>},
    Kernel{&ops::kBinaryFamily, PrepareBinary<V>},
    Kernel{&ops::kUnaryFamily, PrepareTable<V>},
    Kernel{&ops::kUnaryFamily, PrepareWideTable<V>},
    Kernel{&ops::kUnaryFamily, PrepareFloatUnary<V>},
    Kernel{&ops::kSoftmaxFamily, PrepareSoftmax<V>},
    Kernel{&ops::kLayerNormFamily, UnlessStrict<PrepareLayerNorm<V>>},
    Kernel{&ops::kLayerNormFamily, PrepareIntegerNorm<V>},
    Kernel{&ops::kConcatFamily, PrepareCopies<V>},
    Kernel{&ops::kPadFamily, PrepareCopies<V>},
    Kernel{&ops::kSliceFamily, PrepareCopies<V>},
    Kernel{&ops::kTileFamily, PrepareCopies<V>},
    Kernel{&ops::kTransposeFamily, PrepareCopies<V>},
    Kernel{&ops::kQuantizeFamily, PrepareQuantize<V>},
    Kernel{&ops::kDequantizeFamily, PrepareDequantize<V>},
    Kernel{&ops::kRequantizeFamily, PrepareRequantize<V>},
    Kernel{&ops::kPoolFamily, UnlessStrict<PreparePool<V>>},
    Kernel{&ops::kReduceFamily, UnlessStrict<PrepareReduce<V>>},
    Kernel{&ops::kArgExtremeFamily, PrepareArgExtreme<V>},
    Kernel{&ops::kResizeFamily, UnlessStrict<PrepareResize<V>>},
};

}  // namespace octavo::simd
