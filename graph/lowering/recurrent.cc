#include "runtime/ops/recurrent.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "graph/lowering/families.h"
#include "support/error.h"

namespace octavo::lowering {
namespace {

constexpr float kActivationScale = 0x1p-12F;

// The n of a scale that is 2^n, within the bounds.
int32_t Exponent(float scale, int32_t lowest, int32_t highest, const char* role) {
  const double exponent = std::log2(scale);
  if (!(IsPowerOfTwo(scale) && exponent > lowest - 0.5 && exponent < highest + 0.5)) {
    throw Error(ErrorKind::kUnsupported,
                "{} has scale {}, expected a power of two from 2^{} to 2^{}", role, scale, lowest,
                highest);
  }
  return static_cast<int32_t>(std::lround(exponent));
}

// A clip finer than one step still clips.
int32_t Limit(float clip, float scale, int32_t largest) {
  return clip > 0 ? std::clamp(SaturatingCast<int32_t>(clip / scale), 1, largest) : 0;
}

}  // namespace

// Each ratio is worked out in float32, as TensorFlow Lite does.
Attributes LowerRecurrent(const NodeView& node) {
  const ops::Recurrence shape = ops::ReadRecurrence(node);
  const auto inner = node.get(ops::kInnerScales);
  if (inner.empty() || !(std::ranges::min(inner) > 0))
    throw Error(ErrorKind::kUnsupported, "it lacks the scales of its inner tensors");
  const float output = ScaleOf(node.output(0));
  const int32_t cell_exponent = Exponent(ScaleOf(node.output(ops::kLastCell)), -15, -9, "the cell");
  const float cell = std::ldexp(1.0F, cell_exponent);
  std::vector<double> factors(shape.HiddenMultiplier() + 1);
  const auto set_rows = [&](int operand, int32_t first, float from, float to) {
    const TensorView matrix = node.input(operand);
    if (!matrix.is_quantized())
      throw Error(ErrorKind::kUnsupported, "matrix '{}' has no scale", matrix.name);
    for (int32_t row = 0; row < matrix.shape[0]; ++row) {
      factors[first + row] =
          matrix.quantization.scales[row % matrix.quantization.scales.size()] * from / to;
    }
  };
  const auto clips = node.has(ops::kClips) ? node.get(ops::kClips) : std::span<const float>();
  Ints constants = {cell_exponent + 15,
                    0,
                    clips.empty() ? 0 : Limit(clips[0], cell, INT16_MAX),
                    clips.empty() ? 0 : Limit(clips[1], output, RangeOf(node.output(0).type).max),
                    1,
                    1,
                    1,
                    1};
  if (!shape.normalized)
    constants[1] =
        Exponent(inner[ops::kForgetGate] / kActivationScale, 0, 12, "a gate, over 2^-12,");
  for (int gate = shape.first_gate; gate < ops::kGateCount; ++gate) {
    if (!shape.normalized && inner[gate] != inner[ops::kForgetGate])
      throw Error(ErrorKind::kUnsupported, "its gates must share one scale");
    set_rows(ops::kInputWeights + gate, shape.InputMultiplier(gate), ScaleOf(node.input(0)),
             inner[gate]);
    set_rows(ops::kRecurrentWeights + gate, shape.RecurrentMultiplier(gate), output, inner[gate]);
    if (const TensorView peephole = node.input(ops::kPeepholes + gate); peephole.present()) {
      factors[shape.PeepholeMultiplier(gate)] = cell * ScaleOf(peephole) / inner[gate];
    }
    if (shape.normalized) {
      const float scale = ScaleOf(node.input(ops::kNormWeights + gate));
      factors[shape.NormMultiplier(gate)] = scale / kActivationScale;
      constants[4 + gate] = std::max(SaturatingCast<int32_t>(10000 * scale), 1);
    }
  }
  const float hidden = inner[ops::kGateCount];
  if (shape.projected) set_rows(ops::kProjection, shape.ProjectionMultiplier(), hidden, output);
  factors.back() = shape.gru ? cell / output : 0x1p-30F / (shape.projected ? hidden : output);
  return {{ops::kMultipliers, ToMultipliers(factors)}, {ops::kCellConstants, constants}};
}

}  // namespace octavo::lowering
