#include "runtime/ops/fake_quant.h"

#include <algorithm>

#include "kernels/cpu/reference/reference.h"

namespace octavo::reference {
namespace {

struct FakeQuantCall {
  Operand input;
  Operand lows;
  Operand highs;
  Operand output;
  Span<const float> fixed;
  ops::AxisSplit channels;
  int32_t steps;
  bool narrow;

  ops::RealRange RangeOf(const Frame& frame, int32_t channel) const {
    if (!fixed.empty()) return {fixed[0], fixed[1]};
    if (lows.present())
      return {frame.Read<float>(lows)[channel], frame.Read<float>(highs)[channel]};
    float peak = 1e-20F;  // An input of zeros still needs a range.
    for (const float value : Span<const float>(frame.Read<float>(input), channels.inner)) {
      peak = std::max({peak, value, narrow ? -value : 0});
    }
    return {narrow ? -peak : 0, peak};
  }

  Status Run(const Frame& frame) const {
    for (int32_t channel = 0; channel < channels.extent; ++channel) {
      const ops::RealRange range = RangeOf(frame, channel);
      if (!ops::NudgedRange::Accepts(range.min, range.max)) {
        return InvalidArgument("range {} must be finite, with min <= 0 <= max and min < max",
                               channel);
      }
      const ops::NudgedRange levels(range.min, range.max, steps);
      for (int32_t outer = 0; outer < channels.outer; ++outer) {
        const int32_t first = (outer * channels.extent + channel) * channels.inner;
        std::transform(frame.Read<float>(input) + first,
                       frame.Read<float>(input) + first + channels.inner,
                       frame.Write<float>(output) + first, levels);
      }
    }
    return {};
  }
};

}  // namespace

bool PrepareFakeQuant(PrepareContext& context) {
  const NodeView& node = context.node();
  return context.Bind(FakeQuantCall{node.input(0), node.input(ops::kRangeMin),
                                    node.input(ops::kRangeMax), node.output(0),
                                    node.get(ops::kRange), ops::ReadFakeQuantChannels(node),
                                    ops::ReadFakeQuantSteps(node), node.get(ops::kNarrow)});
}

}  // namespace octavo::reference
