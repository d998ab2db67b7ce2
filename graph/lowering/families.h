// The lowering of each family that has any, and the steps that they share.
//
// Most lowerings run only when their node's first input is quantized. All run before the family's
// `check`: they can rely on shapes but not on types. They return the lowered attributes.

#pragma once

#include <array>
#include <cmath>
#include <span>

#include "graph/ir/attributes.h"
#include "runtime/fixed_point.h"
#include "runtime/node.h"
#include "runtime/open/lowering.h"

namespace octavo::lowering {

// The value of attribute "multipliers".
Ints ToMultipliers(std::span<const double> factors);
// The same for factors that give the node's result, and so follow its attribute "round_once".
Ints ToResultMultipliers(const NodeView& node, std::span<const double> factors);

// The one scale of a tensor of up to 32 bits, or an Error.
float ScaleOf(const TensorView& tensor);

// To TensorFlow Lite's tolerance.
inline bool IsPowerOfTwo(float scale) {
  const double exponent = std::log2(scale);
  return std::abs(exponent - std::round(exponent)) < 1e-3;
}

// The value of attribute "code_range": the node's "clamp" in the codes of its output.
Ints ToCodeRange(const NodeView& node);

// An Error unless the output has this scale, to the 0.1% that TensorFlow Lite allows.
void ExpectOutputCodes(const NodeView& node, float scale, int32_t zero_point);

// Samples gain * function over [low, high] for LookUpCurve, each moved by half of the error that
// a straight line would make midway to the next. The fused steps are fused in TensorFlow Lite.
template <typename Real, typename Function>
std::array<int16_t, kCurveSamples> SampleCurve(const Function& function, Real low, Real high,
                                               Real gain) {
  const Real step = (high - low) / (kCurveSamples - 1);
  const auto store = [](Real value) { return SaturatingCast<int16_t>(static_cast<float>(value)); };
  std::array<int16_t, kCurveSamples> curve{};
  for (size_t i = 0; i + 1 < kCurveSamples; ++i) {
    const Real at = std::fma(static_cast<Real>(i), step, low);
    const Real next = function(std::fma(static_cast<Real>(i + 1), step, low));
    const Real sample = std::round(gain * function(at));
    const Real line = std::round(std::fma(gain, next, sample) / 2);
    const Real error = std::round((line - std::round(gain * function(at + step / 2))) / 2);
    curve[i] = store(std::isfinite(error) ? sample - error : sample);
  }
  curve.back() = store(std::round(gain * function(high)));
  return curve;
}

Attributes LowerAttention(const NodeView& node);
Attributes LowerBinary(const NodeView& node);
Attributes LowerCompare(const NodeView& node);
Attributes LowerL2Normalize(const NodeView& node);
Attributes LowerLayerNorm(const NodeView& node);
Attributes LowerLogSoftmax(const NodeView& node);
Attributes LowerRecurrent(const NodeView& node);
Attributes LowerReduce(const NodeView& node);
Attributes LowerResize(const NodeView& node);
Attributes LowerUnary(const NodeView& node);
Attributes LowerPool(const NodeView& node);
Attributes LowerRequantize(const NodeView& node);
Attributes LowerSoftmax(const NodeView& node);
Attributes LowerWeightedSum(const NodeView& node);

}  // namespace octavo::lowering
