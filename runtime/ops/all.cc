// In a file of its own, so that a program with a shorter list links only what it names.

#include "runtime/ops/all.h"

namespace octavo {
namespace ops {
namespace {

// clang-format off
constexpr const Operator* kOperators[] = {
    &kConv, &kDepthwiseConv, &kFullyConnected, &kTransposeConv, &kMatMul,
    &kAveragePool, &kMaxPool, &kLstm, &kGru,
    &kAdd, &kSub, &kMul, &kDiv, &kSquaredDifference, &kPrelu, &kMaximum, &kMinimum, &kPow,
    &kFloorDiv, &kFloorMod,
    &kReshape, &kTranspose, &kSlice, &kTile, &kConcat, &kPad, &kAssign,
    &kQuantize, &kRequantize, &kDequantize, &kCast, &kFakeQuant,
    &kSoftmax, &kLogSoftmax, &kL2Normalize, &kLayerNorm,
    &kAbs, &kCeil, &kClip, &kCos, &kElu, &kErf, &kExp, &kFloor, &kGelu, &kGeluTanh, &kHardSigmoid,
    &kHardSwish, &kLeakyRelu, &kLog, &kLogistic, &kNeg, &kReciprocal, &kRound, &kRsqrt, &kSign,
    &kSilu, &kSin, &kSoftplus, &kSqrt, &kSquare, &kTanh,
    &kMean, &kSum, &kProduct, &kReduceMax, &kReduceMin, &kArgMax, &kArgMin, &kTopK,
    &kEqual, &kNotEqual, &kLess, &kLessEqual, &kSelect,
    &kGather, &kGatherNd, &kGatherElements, &kScatterNd, &kScatterElements,
    &kResizeBilinear, &kResizeNearest, &kDetection,
    &kRescale, &kDynamicAdd, &kDynamicSub, &kDynamicMul, &kJoinRanges, &kDynamicSoftmax,
};
// clang-format on

}  // namespace
}  // namespace ops

OperatorList AllOperators() { return ops::kOperators; }

}  // namespace octavo
