#include "quantizer/recurrent/quantize.h"

#include <algorithm>
#include <cmath>

#include "quantizer/error.h"
#include "quantizer/model/values.h"
#include "quantizer/quantize/weights.h"
#include "quantizer/recurrent/expand.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo {
namespace {

// Whether TensorFlow Lite has the operator, so that it is worth keeping to what it can run.
bool StaysExportable(const ops::Recurrence& shape, const NodeSettings& settings) {
  return !shape.gru && settings.activations == Precision::kInt8 && settings.weight_bits == 8 &&
         !settings.recurrent_per_channel && !settings.wide_hidden;
}

// The first inner tensor that a rule asks more of than a range.
std::string FindDemand(const Graph& graph, const Node& node, const Recipe& recipe) {
  for (const Rule& rule : recipe.rules) {
    const Rule by_name{.names = rule.names};
    if (Matches(by_name, "", node.name) ||
        std::ranges::count(rule.settings, "range", &Setting::key) == std::ssize(rule.settings))
      continue;
    for (const std::string& role : InnerRoles(graph, node)) {
      if (Matches(by_name, "", node.name + "/" + role)) return role;
    }
  }
  if (recipe.ignore.empty()) return "";
  for (const std::string& role : InnerRoles(graph, node)) {
    if (IsIgnored(recipe, "", node.name + "/" + role)) return role;
  }
  return "";
}

float PowerOfTwoAbove(float value, float lowest, float highest) {
  return std::clamp(std::exp2(std::ceil(std::log2(std::max(value, lowest)))), lowest, highest);
}

class ParameterQuantizer {
 public:
  ParameterQuantizer(Graph& graph, Node& node, const NodeSettings& settings)
      : graph_(graph), node_(node), settings_(settings) {
    node.inputs.resize(ops::kRecurrentInputCount, kNoTensor);
  }

  // A matrix and the bias that is added to its product, as one layer.
  void Layer(int matrix, int bias, const LayerScales& scales) {
    if (node_.inputs[matrix] == kNoTensor) return;
    const Node layer{node_.name,
                     &ops::kFullyConnected,
                     {kNoTensor, node_.inputs[matrix], bias < 0 ? kNoTensor : node_.inputs[bias]},
                     {}};
    const LayerWeights weights(graph_, layer);
    const Tensor filter = graph_[node_.inputs[matrix]];
    const Floats weight_scales = ChooseWeightScales(weights, settings_, scales);
    node_.inputs[matrix] = graph_.AddTensor(
        QuantizeFilter(filter, ops::kFullyConnected, weights.filter, weight_scales, settings_));
    if (bias < 0 || scales.input == 0) return;
    node_.inputs[bias] = graph_.AddTensor(QuantizeBias(
        filter.name + "/bias", weights.bias, weight_scales, scales.input, DataType::kInt32));
  }

  // Peephole or normalization weights. The latter's bias has 1/1024 of their scale.
  void Vector(int operand, int bias) {
    if (node_.inputs[operand] == kNoTensor) return;
    Tensor tensor = graph_[node_.inputs[operand]];
    const Floats real(tensor.values<float>().begin(), tensor.values<float>().end());
    const TensorView stored_bias = graph_.View(bias < 0 ? kNoTensor : node_.inputs[bias]);
    const Floats offsets =
        stored_bias.present() ? ToReal(stored_bias, stored_bias.data) : Floats(real.size());
    float peak = 0;
    for (size_t i = 0; i < real.size(); ++i)
      peak = std::max({peak, std::abs(real[i]), std::abs(offsets[i]) / 32});
    const Format format = Format::Covering({0, peak}, DataType::kInt16);
    tensor.type = format.type;
    tensor.quantization = format.quantization;
    const TensorId id = node_.inputs[operand] = graph_.AddTensor(tensor);
    Bytes codes(2 * real.size());
    FromReal(graph_.View(id), real, codes);
    graph_[id].data = MakeData(codes);
    if (bias >= 0)
      node_.inputs[bias] = graph_.AddTensor(QuantizeBias(
          tensor.name + "/bias", offsets, {format.scale()}, 0x1p-10F, DataType::kInt32));
  }

 private:
  Graph& graph_;
  Node& node_;
  const NodeSettings& settings_;
};

}  // namespace

Recipe ExpandWhereAsked(Graph& graph, const Recipe& recipe, std::vector<std::string>& warnings) {
  Recipe result = recipe;
  ExpandRecurrent(graph, [&](const Node& node) {
    const NodeSettings settings = SettingsFor(recipe, node.op->name, node.name);
    if (settings.activations == Precision::kFloat) return false;
    if (settings.fuse_recurrent) {
      const std::string role = FindDemand(graph, node, recipe);
      if (role.empty()) return false;
      warnings.push_back(fmt::format(
          "{} stays expanded, since the fused kernels cannot follow the recipe for its '{}'",
          Describe(node), role));
    }
    const bool per_channel =
        settings.per_channel &&
        !StaysExportable(ops::ReadRecurrence(GraphNode(graph, node)), settings);
    // The weights are rounded as the fused node's are. All steps share them, which fitting each
    // alone would undo.
    const Rule inside{.names = {node.name + "/*@*", node.name + "/first_*"},
                      .settings = {{"activations", "int16"},
                                   {"weight_bits", 1.0 * settings.weight_bits},
                                   {"per_channel", per_channel},
                                   {"bias_correction", false},
                                   {"compensated_rounding", false}}};
    const Rule ends{
        .names = {node.name, node.name + "/step", node.name + "/input", node.name + "/result"},
        .settings = {{"activations", settings.activations == Precision::kInt8 ? "int8" : "int16"}}};
    result.rules.insert(result.rules.begin(), {inside, ends});
    return true;
  });
  return result;
}

RecurrentPlan PlanRecurrent(const Graph& graph, const Node& node, const NodeSettings& settings,
                            const Format& hidden, RangeBook& ranges) {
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

void QuantizeRecurrent(Graph& graph, Node& node, const NodeSettings& settings,
                       const RecurrentPlan* plan) {
  const ops::Recurrence shape = ops::ReadRecurrence(GraphNode(graph, node));
  NodeSettings own = settings;
  own.per_channel = settings.per_channel && !StaysExportable(shape, settings);
  ParameterQuantizer quantizer(graph, node, own);
  const auto scales = [&](TensorId from, int inner) {
    return plan == nullptr
               ? LayerScales()
               : LayerScales{graph[from].quantization.scales[0], plan->inner_scales[inner],
                             graph[from].type == DataType::kInt16};
  };
  for (int gate = shape.first_gate; gate < ops::kGateCount; ++gate) {
    quantizer.Layer(ops::kInputWeights + gate, shape.normalized ? -1 : ops::kGateBiases + gate,
                    scales(node.inputs[ops::kSequence], gate));
    quantizer.Layer(
        ops::kRecurrentWeights + gate,
        shape.reset_after && gate == ops::kCandidate ? ops::kCandidateRecurrentBias : -1,
        scales(node.outputs[0], gate));
    if (plan == nullptr) continue;
    quantizer.Vector(ops::kPeepholes + gate, -1);
    quantizer.Vector(ops::kNormWeights + gate, ops::kGateBiases + gate);
  }
  if (plan == nullptr) return quantizer.Layer(ops::kProjection, -1, {});
  quantizer.Layer(ops::kProjection, ops::kProjectionBias,
                  {plan->inner_scales.back(), graph[node.outputs[0]].quantization.scales[0],
                   plan->hidden_codes[1] == 16});
  node.attributes.Set(ops::kInnerScales, plan->inner_scales);
  node.attributes.Set(ops::kHiddenCodes, plan->hidden_codes);
  // The integer clip ignores the zero point. Where there is one, the output's range does the
  // clipping.
  if (graph[node.outputs[0]].quantization.zero_points[0] == 0) return;
  if (const auto clips = GraphNode(graph, node).floats(ops::kClips.name); !clips.empty())
    node.attributes.Set(ops::kClips, Floats{clips[0], 0});
}

}  // namespace octavo
