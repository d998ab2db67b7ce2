// The reference back end: each kernel reads like its operator's formula, and defines the bits that
// every other back end must give. It takes every valid node, packs nothing and needs no heap.

#pragma once

#include "runtime/backend.h"

namespace octavo::reference {

extern const Backend kBackend;

// One kernel per family, so that firmware can list only those that it needs.
bool PrepareAdvance(PrepareContext& context);
bool PrepareArgExtreme(PrepareContext& context);
bool PrepareAssign(PrepareContext& context);
bool PrepareAttention(PrepareContext& context);
bool PrepareBinary(PrepareContext& context);
bool PrepareCachedAttention(PrepareContext& context);
bool PrepareCast(PrepareContext& context);
bool PrepareCompare(PrepareContext& context);
bool PrepareConcat(PrepareContext& context);
bool PrepareCumulativeSum(PrepareContext& context);
bool PrepareDequantize(PrepareContext& context);
bool PrepareDetection(PrepareContext& context);
bool PrepareDynamicBinary(PrepareContext& context);
bool PrepareDynamicSoftmax(PrepareContext& context);
bool PrepareEmbedding(PrepareContext& context);
bool PrepareExtents(PrepareContext& context);
bool PrepareFakeQuant(PrepareContext& context);
bool PrepareGather(PrepareContext& context);
bool PrepareIndexElements(PrepareContext& context);
bool PrepareIndexRows(PrepareContext& context);
bool PrepareJoinRanges(PrepareContext& context);
bool PrepareL2Normalize(PrepareContext& context);
bool PrepareLayerNorm(PrepareContext& context);
bool PrepareLogSoftmax(PrepareContext& context);
bool PrepareMatMul(PrepareContext& context);
bool PrepareNonZero(PrepareContext& context);
bool PreparePad(PrepareContext& context);
bool PreparePool(PrepareContext& context);
bool PrepareQuantize(PrepareContext& context);
bool PrepareRecurrent(PrepareContext& context);
bool PrepareReduce(PrepareContext& context);
bool PrepareRequantize(PrepareContext& context);
bool PrepareRescale(PrepareContext& context);
bool PrepareReshape(PrepareContext& context);
bool PrepareResize(PrepareContext& context);
bool PrepareSelect(PrepareContext& context);
bool PrepareSequence(PrepareContext& context);
bool PrepareSoftmax(PrepareContext& context);
bool PrepareSuppression(PrepareContext& context);
bool PrepareTopK(PrepareContext& context);
bool PrepareTransposeConv(PrepareContext& context);
bool PrepareTrim(PrepareContext& context);
bool PrepareUnary(PrepareContext& context);
bool PrepareWalk(PrepareContext& context);
bool PrepareWeightedSum(PrepareContext& context);

}  // namespace octavo::reference
