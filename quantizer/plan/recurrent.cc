#include "quantizer/plan/recurrent.h"

#include <algorithm>
#include <cmath>

#include "graph/recurrent/expand.h"
#include "quantizer/prepare/recurrent.h"

namespace octavo {
namespace {

float PowerOfTwoAbove(float value, float lowest, float highest) {
  return std::clamp(std::exp2(std::ceil(std::log2(std::max(value, lowest)))), lowest, highest);
}

}  // namespace

RecurrentPlan PlanRecurrent(const Graph& graph, const Node& node, const NodeSettings& settings,
                            const Format& hidden, TensorRanges& ranges) {
  const ops::Recurrence shape = ops::ReadRecurrence(GraphNode(graph, node));
  NodeSettings wide = settings;
  wide.activations = Precision::kInt16;
  const auto peak = [&](const std::string& role) {
    const Range range = ranges.FindInner(node, role, wide);
    return std::max(-range.min, range.max);
  };
  // A GRU's state cannot leave the range of tanh, unless it starts outside.
  const float cell_peak =
      shape.gru ? peak("cell") / static_cast<float>(settings.headroom) : peak("cell");
  RecurrentPlan plan{{DataType::kInt16, {{PowerOfTwoAbove(cell_peak, 1, 64) / 32768}, {0}}},
                     Floats(ops::kGateCount + 1, 1),
                     {}};
  float largest = 0;
  for (int gate = shape.first_gate; gate < ops::kGateCount; ++gate) {
    const std::string name = GateName(shape, gate);
    const float parts = std::max(peak(name + "/from_input"), peak(name + "/from_hidden"));
    const bool has_peephole = shape.peepholes && gate != ops::kCandidate;
    plan.inner_scales[gate] = std::max({parts, peak(name + "/sum"),
                                        has_peephole ? peak(name + "/with_peephole") : 0, 1e-6F}) /
                              32767;
    // Once the input's part outweighs the others by this much, more of it changes nothing.
    constexpr float kSaturated = 12;
    const float others =
        peak(name + "/from_hidden") + (has_peephole ? peak(name + "/peephole") : 0);
    largest = std::max(largest, std::min(parts, others + kSaturated));
  }
  if (!shape.normalized) {
    std::fill_n(plan.inner_scales.begin(), ops::kGateCount,
                (StaysExportable(shape, settings) ? 8 : PowerOfTwoAbove(largest, 8, 256)) / 32768);
  }
  Format value = hidden;
  if (shape.projected) {
    // Symmetric, so that it does not matter which way TensorFlow Lite turns its zero point.
    const bool is_wide = settings.wide_hidden || hidden.type == DataType::kInt16;
    value = Format::Covering(
        ComposeClamps(ranges.FindInner(node, "hidden", is_wide ? wide : settings), {-1, 1}),
        is_wide ? DataType::kInt16 : DataType::kInt8, /*symmetric=*/true);
  }
  plan.inner_scales.back() = value.scale();
  plan.hidden_codes = {value.quantization.zero_points[0], ElementBits(value.type)};
  return plan;
}

}  // namespace octavo
