#include "quantizer/calibration/equalize.h"

#include <algorithm>
#include <cmath>

#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo {
namespace {

bool Allows(const Editor& editor, const Node& node, const ResolvedRecipe& recipe) {
  const ResolvedNode& settings = recipe[node];
  // Widening a few nodes leaves the equalization as it was.
  const bool narrow =
      settings.activations == Precision::kInt8 || recipe.defaults.activations == Precision::kInt8;
  return node.op->family == &ops::kWeightedSumFamily && !node.frozen &&
         HasFloatWeights(editor.graph(), node) && settings.equalize && settings.per_channel &&
         narrow && !settings.ignored && !settings.range;
}

// Whether a layer makes the tensor, and only layers take it, each channel as a channel.
bool IsBetweenLayers(const Editor& editor, const Node& producer, const ResolvedRecipe& recipe) {
  if (!Allows(editor, producer, recipe)) return false;
  const TensorId id = producer.outputs[0];
  const Range clamp = ClampOf(editor.graph(), producer);
  if (editor.IsOutput(id) || editor[id].trained_range || !clamp.Contains({})) return false;
  return std::ranges::all_of(editor.Readers(id), [&](const Node* reader) {
    return Allows(editor, *reader, recipe) &&
           ops::ReadConvolution(editor.View(*reader)).input_channels == editor[id].shape.last();
  });
}

// A depthwise reader has a weight scale for each channel, so it takes any gain for free. In other
// layers the gain coarsens the weights, so they go only part of the way. No channel grows past
// the largest, which keeps all within a clamp such as ReLU6's.
Floats ChooseGains(const std::vector<Range>& channels, bool free, bool few_weight_bits) {
  constexpr double kFree = 0.9;
  constexpr double kShared = 0.35;
  constexpr double kLargestGain = 1024;
  Range whole;
  for (const Range& channel : channels) whole = Union(whole, channel);
  Floats gains;
  for (const Range& channel : channels) {
    double room = kLargestGain;
    if (channel.max > 0) room = std::min<double>(room, whole.max / channel.max);
    if (channel.min < 0) room = std::min<double>(room, whole.min / channel.min);
    const double exponent = free ? kFree : (few_weight_bits ? 0 : kShared);
    gains.push_back(channel == Range() ? 1 : static_cast<float>(std::pow(room, exponent)));
  }
  return gains;
}

void ApplyGains(Editor& editor, Node& producer, const Floats& gains) {
  const TensorId id = producer.outputs[0];
  LayerWeights first(editor.graph(), producer);
  for (int32_t c = 0; c < first.outputs(); ++c) first.ScaleOutput(c, gains[c]);
  SetWeights(editor, producer, first);
  for (Node* reader : editor.Readers(id)) {
    const ops::Convolution shape = ops::ReadConvolution(editor.View(*reader));
    LayerWeights second(editor.graph(), *reader);
    for (int32_t c = 0; c < second.outputs(); ++c) {
      const float* group = &gains[c / shape.group_outputs() * shape.group_inputs()];
      for (int32_t k = 0; k < second.depth(); ++k) second(c, k) /= group[k % shape.group_inputs()];
    }
    SetWeights(editor, *reader, second);
  }
  editor[id].source_gains = gains;
}

}  // namespace

// A channel is taken to be as large as the weights that make it, and as sensitive as those that a
// depthwise layer reads it with. The gain brings both to their geometric mean.
void EqualizeByWeights(Graph& graph, const ResolvedRecipe& recipe) {
  constexpr float kLargestGain = 1024;
  const auto norms = [](const LayerWeights& weights, float bias_share) {
    Floats result;
    for (int32_t c = 0; c < weights.outputs(); ++c) {
      double power = 0;
      for (int32_t k = 0; k < weights.depth(); ++k) power += double{weights(c, k)} * weights(c, k);
      result.push_back(static_cast<float>(std::sqrt(power)) +
                       bias_share * std::abs(weights.bias[c]));
    }
    const float largest = std::ranges::max(result);
    for (float& norm : result) norm = std::max(norm / largest, 1 / kLargestGain);
    return result;
  };
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (!IsBetweenLayers(editor, node, recipe) || !recipe[node].dynamic) return;
    const std::vector<Node*>& readers = editor.Readers(node.outputs[0]);
    const Range clamp = ClampOf(graph, node);
    const bool scales_freely = clamp.max == INFINITY && (clamp.min == 0 || clamp.min == -INFINITY);
    if (!scales_freely || readers.size() != 1 || readers[0]->op != &ops::kDepthwiseConv) return;
    const Floats sizes = norms(LayerWeights(graph, node), 0.5F);
    Floats gains = norms(LayerWeights(graph, *readers[0]), 0);
    if (gains.size() != sizes.size()) return;
    for (size_t c = 0; c < gains.size(); ++c) gains[c] = std::sqrt(gains[c] / sizes[c]);
    if (std::ranges::all_of(gains, [](float gain) { return std::isfinite(gain); }))
      ApplyGains(editor, node, gains);
  });
}

bool CanEqualize(Graph graph, const ResolvedRecipe& recipe) {
  Editor editor(graph);
  bool found = false;
  editor.ForEach([&](const Node& node) { found = found || IsBetweenLayers(editor, node, recipe); });
  return found;
}

void Equalize(Graph& graph, const ResolvedRecipe& recipe, const Calibration& calibration) {
  std::map<TensorId, std::vector<Range>> channels;
  {
    Editor editor(graph);
    editor.ForEach([&](const Node& node) {
      if (IsBetweenLayers(editor, node, recipe))
        channels[node.outputs[0]].resize(graph[node.outputs[0]].shape.last());
    });
  }
  if (channels.empty()) return;
  Observe(graph, calibration, "equalizing",
          [&](size_t, TensorId id, std::span<const std::byte> stored) {
            const auto found = channels.find(id);
            if (found == channels.end()) return;
            std::vector<Range>& ranges = found->second;
            const auto* values = reinterpret_cast<const float*>(stored.data());
            for (size_t first = 0; first < stored.size() / sizeof(float); first += ranges.size()) {
              for (size_t c = 0; c < ranges.size(); ++c)
                ranges[c] = Union(ranges[c], {values[first + c], values[first + c]});
            }
          });
  Editor editor(graph);
  for (const auto& [id, ranges] : channels) {
    const auto finite = [](const Range& range) { return std::isfinite(range.max - range.min); };
    if (!std::ranges::all_of(ranges, finite)) continue;  // Calibration will say where.
    const std::vector<Node*>& readers = editor.Readers(id);
    const bool free = std::ranges::all_of(
        readers, [](const Node* node) { return node->op == &ops::kDepthwiseConv; });
    const bool few_bits = std::ranges::any_of(
        readers, [&](const Node* node) { return recipe[*node].weight_bits < 8; });
    ApplyGains(editor, *editor.Producer(id), ChooseGains(ranges, free, few_bits));
  }
}

}  // namespace octavo
