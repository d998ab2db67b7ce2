#include "kernels/cpu/portable/eigen_backend.h"

#include <Eigen/Core>

#include <cmath>

#include "runtime/ops/fake_quant.h"

namespace octavo::portable {
namespace {

struct FakeQuantCall {
  Operand input;
  Operand lows;
  Operand highs;
  Operand output;
  std::span<const float> fixed;
  ops::AxisSplit channels;
  int32_t steps;
  bool narrow;

  // The elements of one channel, with a column for each run of them.
  using Values = Eigen::Map<const Eigen::ArrayXXf, 0, Eigen::OuterStride<>>;
  using Results = Eigen::Map<Eigen::ArrayXXf, 0, Eigen::OuterStride<>>;

  ops::RealRange RangeOf(const Frame& frame, int32_t channel, const Values& x) const {
    if (!fixed.empty()) return {fixed[0], fixed[1]};
    if (lows.present())
      return {frame.Read<float>(lows)[channel], frame.Read<float>(highs)[channel]};
    // An input of zeros still needs a range.
    const float peak = std::max(1e-20F, narrow ? x.abs().maxCoeff<Eigen::PropagateNumbers>()
                                               : x.maxCoeff<Eigen::PropagateNumbers>());
    return {narrow ? -peak : 0, peak};
  }

  Status Run(const Frame& frame) const {
    const Eigen::OuterStride<> stride(channels.extent * channels.inner);
    for (int32_t channel = 0; channel < channels.extent; ++channel) {
      const Values x(frame.Read<float>(input) + channel * channels.inner, channels.inner,
                     channels.outer, stride);
      Results y(frame.Write<float>(output) + channel * channels.inner, channels.inner,
                channels.outer, stride);
      const ops::RealRange range = RangeOf(frame, channel, x);
      if (!ops::NudgedRange::Accepts(range.min, range.max)) {
        return InvalidArgument("range {} must be finite, with min <= 0 <= max and min < max",
                               channel);
      }
      const ops::NudgedRange levels(range.min, range.max, steps);
      if (std::isnan(x.sum())) {  // Vector comparisons might lose a NaN.
        y = x.unaryExpr(levels);
      } else {
        const auto level =
            (x.max(levels.min).min(levels.max) - levels.min) * (1 / levels.scale) + 0.5F;
        y = (level.floor() - static_cast<float>(levels.zero_level)) * levels.scale;
      }
    }
    return {};
  }
};

bool PrepareFakeQuant(PrepareContext& context) {
  const NodeView& node = context.node();
  return context.Bind(FakeQuantCall{node.input(0), node.input(ops::kRangeMin),
                                    node.input(ops::kRangeMax), node.output(0),
                                    node.get(ops::kRange), ops::ReadFakeQuantChannels(node),
                                    ops::ReadFakeQuantSteps(node), node.get(ops::kNarrow)});
}

constexpr Kernel kKernels[] = {{&ops::kFakeQuantFamily, PrepareFakeQuant}};

}  // namespace

constexpr Backend kEigen{"eigen", kKernels};

}  // namespace octavo::portable
