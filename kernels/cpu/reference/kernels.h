// The reference kernel of each family.

#pragma once

#include <type_traits>

#include "kernels/cpu/reference/reference.h"
#include "runtime/ops/all.h"

namespace octavo::reference {

inline constexpr Kernel kKernels[] = {
    {&ops::kAdvanceFamily, PrepareAdvance},
    {&ops::kArgExtremeFamily, PrepareArgExtreme},
    {&ops::kAssignFamily, PrepareAssign},
    {&ops::kAttentionFamily, PrepareAttention},
    {&ops::kBinaryFamily, PrepareBinary},
    {&ops::kCachedAttentionFamily, PrepareCachedAttention},
    {&ops::kCastFamily, PrepareCast},
    {&ops::kCompareFamily, PrepareCompare},
    {&ops::kConcatFamily, PrepareConcat},
    {&ops::kCumulativeSumFamily, PrepareCumulativeSum},
    {&ops::kDequantizeFamily, PrepareDequantize},
    {&ops::kDetectionFamily, PrepareDetection},
    {&ops::kDynamicBinaryFamily, PrepareDynamicBinary},
    {&ops::kDynamicSoftmaxFamily, PrepareDynamicSoftmax},
    {&ops::kEmbeddingFamily, PrepareEmbedding},
    {&ops::kExtentsFamily, PrepareExtents},
    {&ops::kFakeQuantFamily, PrepareFakeQuant},
    {&ops::kGatherFamily, PrepareGather},
    {&ops::kGatherElementsFamily, PrepareIndexElements},
    {&ops::kGatherNdFamily, PrepareIndexRows},
    {&ops::kJoinRangesFamily, PrepareJoinRanges},
    {&ops::kL2NormalizeFamily, PrepareL2Normalize},
    {&ops::kLayerNormFamily, PrepareLayerNorm},
    {&ops::kLogSoftmaxFamily, PrepareLogSoftmax},
    {&ops::kMatMulFamily, PrepareMatMul},
    {&ops::kNonZeroFamily, PrepareNonZero},
    {&ops::kPadFamily, PreparePad},
    {&ops::kPoolFamily, PreparePool},
    {&ops::kQuantizeFamily, PrepareQuantize},
    {&ops::kRecurrentFamily, PrepareRecurrent},
    {&ops::kReduceFamily, PrepareReduce},
    {&ops::kRequantizeFamily, PrepareRequantize},
    {&ops::kRequireFamily, PrepareReshape},
    {&ops::kRescaleFamily, PrepareRescale},
    {&ops::kReshapeFamily, PrepareReshape},
    {&ops::kResizeFamily, PrepareResize},
    {&ops::kScatterElementsFamily, PrepareIndexElements},
    {&ops::kScatterNdFamily, PrepareIndexRows},
    {&ops::kSelectFamily, PrepareSelect},
    {&ops::kSequenceFamily, PrepareSequence},
    {&ops::kSliceFamily, PrepareWalk},
    {&ops::kSoftmaxFamily, PrepareSoftmax},
    {&ops::kSuppressionFamily, PrepareSuppression},
    {&ops::kTileFamily, PrepareWalk},
    {&ops::kTopKFamily, PrepareTopK},
    {&ops::kTransposeFamily, PrepareWalk},
    {&ops::kTransposeConvFamily, PrepareTransposeConv},
    {&ops::kTrimFamily, PrepareTrim},
    {&ops::kUnaryFamily, PrepareUnary},
    {&ops::kWeightedSumFamily, PrepareWeightedSum},
};

// It is found at compile time, so that firmware links no other. The addresses are compared as
// template arguments: GCC cannot do it with == under -fno-delete-null-pointer-checks, which its
// sanitizer implies.
template <const Family* family, size_t index = 0>
constexpr Kernel KernelOf() {
  if constexpr (std::is_same_v<std::integral_constant<const Family*, kKernels[index].family>,
                               std::integral_constant<const Family*, family>>) {
    return kKernels[index];
  } else {
    return KernelOf<family, index + 1>();
  }
}

}  // namespace octavo::reference
