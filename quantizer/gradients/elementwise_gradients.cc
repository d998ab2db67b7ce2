// Functions of one or two elements, and fake quantization.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "quantizer/gradients/fake_quant_gradient.h"
#include "quantizer/gradients/gradients.h"
#include "runtime/ops/all.h"
#include "runtime/ops/broadcast.h"

namespace octavo::training {
namespace {

float Logistic(float x) { return 1 / (1 + std::exp(-x)); }

// Rounding can bring a root's argument to zero, where one infinite slope would spoil every weight.
float Over(float numerator, float denominator) {
  return denominator == 0 ? 0 : numerator / denominator;
}

float GeluTanhSlope(float x) {
  constexpr float kRoot = 0.79788456F;
  constexpr float kCubic = 0.044715F;
  const float t = std::tanh(kRoot * (x + kCubic * x * x * x));
  return 0.5F * (1 + t + x * (1 - t * t) * kRoot * (1 + 3 * kCubic * x * x));
}

struct Derivative {
  const Operator* op;
  float (*slope)(float x, float y, float alpha);
};

constexpr float kInverseRootPi = std::numbers::inv_sqrtpi_v<float>;
constexpr float kRootHalf = std::numbers::sqrt2_v<float> / 2;

constexpr Derivative kDerivatives[] = {
#define OCTAVO_UNARY(name, constant, value, slope, ...)                                            \
  {&ops::constant,                                                                                 \
   []([[maybe_unused]] float x, [[maybe_unused]] float y, [[maybe_unused]] float alpha) -> float { \
     return slope;                                                                                 \
   }},
#include "runtime/ops/unary.inc"
#undef OCTAVO_UNARY
};

// The slopes with respect to `a` and `b`.
std::pair<float, float> Slopes(ops::BinaryKind kind, float a, float b, float y) {
  switch (kind) {
    case ops::BinaryKind::kAdd: return {1, 1};
    case ops::BinaryKind::kSub: return {1, -1};
    case ops::BinaryKind::kSquaredDifference: return {2 * (a - b), 2 * (b - a)};
    case ops::BinaryKind::kMul: return {b, a};
    case ops::BinaryKind::kDiv: return {Over(1, b), Over(-y, b)};
    case ops::BinaryKind::kPrelu: return {a < 0 ? b : 1, a < 0 ? a : 0};
    case ops::BinaryKind::kMaximum: return {a >= b, a < b};
    case ops::BinaryKind::kMinimum: return {a <= b, a > b};
    default: return {b == 1 ? 1 : Over(b * y, a), a > 0 ? y * std::log(a) : 0};
  }
}

// As the forward kernel finds them, in each of the operator's forms.
std::vector<ops::NudgedRange> ReadRanges(const Backward& backward) {
  const GraphNode node = backward.view();
  const int32_t steps = ops::ReadFakeQuantSteps(node);
  if (const auto fixed = node.get(ops::kRange); !fixed.empty())
    return {{fixed[0], fixed[1], steps}};
  std::vector<ops::NudgedRange> ranges;
  if (node.input_count() == 1) {
    const bool narrow = node.get(ops::kNarrow);
    const auto [low, high] = std::ranges::minmax(backward.input(0));
    const float peak = std::max({1e-20F, high, narrow ? -low : 0});
    // Nudging may leave the peak itself a rounding error outside.
    ranges.emplace_back(narrow ? -peak : 0, peak, steps).max = peak;
    if (narrow) ranges[0].min = -peak;
    return ranges;
  }
  for (size_t c = 0; c < backward.input(ops::kRangeMin).size(); ++c)
    ranges.emplace_back(backward.input(ops::kRangeMin)[c], backward.input(ops::kRangeMax)[c],
                        steps);
  return ranges;
}

}  // namespace

bool HasDerivative(const Operator& op) {
  if (op.family == &ops::kBinaryFamily) return &op != &ops::kFloorDiv && &op != &ops::kFloorMod;
  return !std::isnan(std::ranges::find(kDerivatives, &op, &Derivative::op)->slope(1, 1, 1));
}

void UnaryGradient(const Backward& backward) {
  const auto slope = std::ranges::find(kDerivatives, backward.node.op, &Derivative::op)->slope;
  const float alpha = backward.view().get(ops::kAlpha);
  const std::span<const float> x = backward.input(0);
  const std::span<const float> y = backward.output();
  const std::span<float> gradient = backward.gradient(0);
  for (size_t i = 0; i < gradient.size(); ++i)
    gradient[i] += backward.incoming[i] * slope(x[i], y[i], alpha);
}

void BinaryGradient(const Backward& backward) {
  const GraphNode node = backward.view();
  const ops::BinaryKind kind = ops::BinaryKindOf(node);
  const ops::Broadcast walk(node.input(0).shape, node.input(ops::kRight).shape);
  const std::span<const float> a = backward.input(0);
  const std::span<const float> b = backward.input(ops::kRight);
  const std::span<const float> y = backward.output();
  const std::span<float> to_a = backward.gradient(0);
  const std::span<float> to_b = backward.gradient(ops::kRight);
  for (int32_t row = 0, at = 0; row < walk.rows(); ++row) {
    auto [left, right] = walk.RowStart(row);
    for (int32_t i = 0; i < walk.row_length();
         ++i, ++at, left += walk.left_step(), right += walk.right_step()) {
      const auto [by_a, by_b] = Slopes(kind, a[left], b[right], y[at]);
      if (!to_a.empty()) to_a[left] += backward.incoming[at] * by_a;
      if (!to_b.empty()) to_b[right] += backward.incoming[at] * by_b;
    }
  }
}

void FakeQuantGradient(const Backward& backward) {
  AddFakeQuantGradients(
      backward.input(0), backward.incoming, ops::ReadFakeQuantChannels(backward.view()),
      ReadRanges(backward),
      {backward.gradient(0), backward.gradient(ops::kRangeMin), backward.gradient(ops::kRangeMax)});
}

}  // namespace octavo::training
