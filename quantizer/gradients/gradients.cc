#include "quantizer/gradients/gradients.h"

#include <utility>

#include "runtime/ops/all.h"

namespace octavo::training {

GradientRule FindGradientRule(const Operator& op) {
  static constexpr std::pair<const Family*, GradientRule> kRules[] = {
      {&ops::kBinaryFamily, BinaryGradient},
      {&ops::kCachedAttentionFamily, CachedAttentionGradient},
      {&ops::kCastFamily, CopyGradient},
      {&ops::kConcatFamily, ConcatGradient},
      {&ops::kFakeQuantFamily, FakeQuantGradient},
      {&ops::kGatherElementsFamily, PickGradient},
      {&ops::kGatherFamily, PickGradient},
      {&ops::kGatherNdFamily, PickGradient},
      {&ops::kL2NormalizeFamily, L2NormalizeGradient},
      {&ops::kLayerNormFamily, LayerNormGradient},
      {&ops::kLogSoftmaxFamily, LogSoftmaxGradient},
      {&ops::kMatMulFamily, MatMulGradient},
      {&ops::kPadFamily, PickGradient},
      {&ops::kPoolFamily, PoolGradient},
      {&ops::kReduceFamily, ReduceGradient},
      {&ops::kReshapeFamily, CopyGradient},
      {&ops::kResizeFamily, ResizeGradient},
      {&ops::kScatterElementsFamily, PickGradient},
      {&ops::kScatterNdFamily, PickGradient},
      {&ops::kSelectFamily, PickGradient},
      {&ops::kSliceFamily, WalkGradient},
      {&ops::kSoftmaxFamily, SoftmaxGradient},
      {&ops::kTileFamily, WalkGradient},
      {&ops::kTransposeConvFamily, TransposeConvGradient},
      {&ops::kTransposeFamily, WalkGradient},
      {&ops::kUnaryFamily, UnaryGradient},
      {&ops::kWeightedSumFamily, WeightedSumGradient},
  };
  if (op.traits.arithmetic && !HasDerivative(op)) return nullptr;
  for (const auto& [family, rule] : kRules) {
    if (family == op.family) return rule;
  }
  return nullptr;
}

}  // namespace octavo::training
