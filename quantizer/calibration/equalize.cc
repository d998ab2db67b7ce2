#include "quantizer/calibration/equalize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <set>

#include "data/as_floats.h"
#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "quantizer/calibration/sample_inputs.h"
#include "runtime/ops/all.h"

namespace octavo {
namespace {

constexpr float kLargestGain = 1024;

// Tensors whose channels must all take the same gains, with the layers on either side of them. A
// residual stream is one such group.
struct Group {
  std::vector<TensorId> tensors;
  std::vector<Node*> producers;
  std::vector<Node*> readers;
};

bool ScalesFreely(const Range& clamp) {
  return clamp.max == INFINITY && (clamp.min == 0 || clamp.min == -INFINITY);
}

class GroupFinder {
 public:
  GroupFinder(const Editor& editor, const ResolvedRecipe& recipe)
      : editor_(editor), recipe_(recipe) {}

  // The group of a layer's results. Empty if it has been given before, or cannot be equalized.
  std::optional<Group> From(const Node& layer) {
    if (!TakesGains(layer) || !seen_.insert(layer.outputs[0]).second) return {};
    Group group{{layer.outputs[0]}, {}, {}};
    bool valid = true;
    for (size_t i = 0; i < group.tensors.size(); ++i) {
      const TensorId id = group.tensors[i];
      Node* producer = editor_.Producer(id);
      valid = valid && !editor_.IsOutput(id) && !editor_[id].trained_range && producer != nullptr;
      if (producer != nullptr && TakesGains(*producer)) {
        group.producers.push_back(producer);
      } else if (producer != nullptr) {
        valid = Cross(*producer, group) && valid;
      }
      for (Node* reader : editor_.Readers(id)) {
        if (UndoesGains(*reader, id)) {
          group.readers.push_back(reader);
        } else {
          valid = Cross(*reader, group) && valid;
        }
      }
    }
    // A lone tensor's gains keep it within a clamp such as ReLU6's.
    const auto allows = [&](const Node* producer) {
      const Range clamp = ClampOf(editor_.graph(), *producer);
      return group.tensors.size() == 1 ? clamp.Contains({}) : ScalesFreely(clamp);
    };
    return valid && std::ranges::all_of(group.producers, allows) ? std::optional(group)
                                                                 : std::nullopt;
  }

 private:
  bool Allows(const Node& node) const {
    const ResolvedNode& settings = recipe_[node];
    // Widening a few nodes leaves the equalization as it was.
    const bool narrow = settings.activations == Precision::kInt8 ||
                        recipe_.defaults.activations == Precision::kInt8;
    return narrow && settings.equalize && !node.frozen && !settings.ignored && !settings.range;
  }

  bool TakesGains(const Node& node) const {
    return node.op->family == &ops::kWeightedSumFamily && Allows(node) &&
           recipe_[node].per_channel && HasFloatWeights(editor_.graph(), node);
  }

  // Under row scales only where it is free. Coarser weights cost a layer that is then widened as
  // much as the gains give one that is not: a decibel either way in DETR's backbone.
  bool UndoesGains(const Node& reader, TensorId input) const {
    return TakesGains(reader) &&
           (!recipe_[reader].row_scales || reader.op == &ops::kDepthwiseConv) &&
           ops::ReadConvolution(editor_.View(reader)).input_channels ==
               editor_[input].dims().last();
  }

  // Whether a gain on each channel of its operands gives the same gain on its results.
  bool PassesGains(const Node& node) const {
    const Traits traits = node.op->traits;
    const GraphNode view = editor_.View(node);
    if (node.outputs.size() != 1 || !Allows(node) || !ScalesFreely(ClampOf(editor_.graph(), node)))
      return false;
    const auto is_alike = [&](TensorId id) {
      return id != kNoTensor && editor_[id].kind == TensorKind::kActivation &&
             editor_[id].dims().last() == editor_[node.outputs[0]].dims().last() &&
             !editor_[id].dims().last().is_open();
    };
    const bool keeps_channels =
        !traits.reduces ||
        std::ranges::count(view.get(ops::kAxes), view.input(0).shape.rank() - 1) == 0;
    return std::ranges::all_of(node.inputs, is_alike) && keeps_channels &&
           (traits.sums || traits.commutes_with_scale || node.op->family == &ops::kPoolFamily ||
            node.op == &ops::kReshape);
  }

  bool Cross(const Node& node, Group& group) {
    if (!PassesGains(node)) return false;
    for (const std::vector<TensorId>& ids : {node.inputs, node.outputs})
      std::ranges::copy_if(ids, std::back_inserter(group.tensors),
                           [&](TensorId id) { return seen_.insert(id).second; });
    return true;
  }

  const Editor& editor_;
  const ResolvedRecipe& recipe_;
  std::set<TensorId> seen_;
};

std::vector<Group> FindGroups(Editor& editor, const ResolvedRecipe& recipe) {
  std::vector<Group> groups;
  GroupFinder finder(editor, recipe);
  editor.ForEach([&](const Node& node) {
    if (std::optional<Group> group = finder.From(node)) groups.push_back(*std::move(group));
  });
  return groups;
}

void ApplyGains(Editor& editor, const Group& group, const Floats& gains) {
  for (Node* producer : group.producers) {
    LayerWeights weights(editor.graph(), *producer);
    for (int32_t c = 0; c < weights.outputs(); ++c) weights.ScaleOutput(c, gains[c]);
    SetWeights(editor, *producer, weights);
  }
  for (Node* reader : group.readers) {
    const ops::Convolution shape = ops::ReadConvolution(editor.View(*reader));
    const int32_t inputs = shape.group_inputs();
    LayerWeights weights(editor.graph(), *reader);
    for (int32_t c = 0; c < weights.outputs(); ++c) {
      const float* own = &gains[c / shape.group_outputs() * inputs];
      for (int32_t first = 0; first < weights.depth(); first += inputs) {
        for (int32_t i = 0; i < inputs; ++i) weights(c, first + i) /= own[i];
      }
    }
    SetWeights(editor, *reader, weights);
  }
  for (const TensorId id : group.tensors) editor[id].source_gains = gains;
}

// Each channel's range in the even samples, and in the odd ones.
using Halves = std::array<std::vector<Range>, 2>;

// How far each channel could grow before it reached the largest. Halves whose ratio is above
// `agreement` count as the same.
std::vector<double> FindRoom(const Halves& halves, float agreement) {
  Range whole;
  for (const Range& channel : std::views::join(halves)) whole = Union(whole, channel);
  std::vector<double> rooms;
  for (size_t c = 0; c < halves[0].size(); ++c) {
    const Range channel = Union(halves[0][c], halves[1][c]);
    double room = kLargestGain;
    if (channel.max > 0) room = std::min<double>(room, whole.max / channel.max);
    if (channel.min < 0) room = std::min<double>(room, whole.min / channel.min);
    // A channel that the halves disagree on is seldom active, and may yet be far larger.
    const auto [low, high] =
        std::minmax({halves[0][c].max - halves[0][c].min, halves[1][c].max - halves[1][c].min});
    // Calibration will say where an infinity is.
    rooms.push_back(high > 0 && std::isfinite(whole.max - whole.min)
                        ? std::max(room * std::pow(std::min(low / high / agreement, 1.0F), 3), 1.0)
                        : 1);
  }
  return rooms;
}

// A depthwise reader has a weight scale for each channel, so it takes any gain for free. In other
// layers the gain coarsens the weights, so they go only part of the way.
double ShareOfRoom(const Group& group, const ResolvedRecipe& recipe) {
  if (std::ranges::all_of(group.readers,
                          [](const Node* node) { return node->op == &ops::kDepthwiseConv; }))
    return 0.9;
  const auto has_few_bits = [&](const Node* node) { return recipe[*node].weight_bits < 8; };
  return std::ranges::any_of(group.readers, has_few_bits) ? 0 : 0.4;
}

// With few bits, the input channel with the largest weights sets the step for all. These gains even
// out the channels' largest weights, and lift small channels a little.
Floats GainsForCoarseWeights(const Editor& editor, const Group& group, const Halves& ranges) {
  std::vector<double> peaks(ranges[0].size(), 1e-12);  // As eighth powers, over each output's norm.
  for (const Node* reader : group.readers) {
    const ops::Convolution shape = ops::ReadConvolution(editor.View(*reader));
    const LayerWeights weights(editor.graph(), *reader);
    for (int32_t c = 0; shape.groups == 1 && c < weights.outputs(); ++c) {
      double power = 1e-30;
      for (int32_t k = 0; k < weights.depth(); ++k)
        power += double{weights(c, k)} * weights(c, k) / weights.depth();
      for (int32_t k = 0; k < weights.depth(); ++k)
        peaks[k % shape.input_channels] +=
            std::pow(double{weights(c, k)} * weights(c, k) / power, 4);
    }
  }
  const double largest = std::ranges::max(peaks);
  const std::vector<double> rooms = FindRoom(ranges, 0.5F);
  Floats gains;
  for (size_t c = 0; c < peaks.size(); ++c) {
    const double size = std::max(std::pow(peaks[c] / largest, 0.125), 0.2);
    gains.push_back(static_cast<float>(size * std::pow(std::min(rooms[c], 8.0), 0.1)));
  }
  return gains;
}

}  // namespace

// A channel is taken to be as large as the weights that make it, and as sensitive as those that a
// depthwise layer reads it with. The gain brings both to their geometric mean.
void EqualizeByWeights(Graph& graph, const ResolvedRecipe& recipe) {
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
  for (const Group& group : FindGroups(editor, recipe)) {
    if (group.tensors.size() != 1 || group.readers.size() != 1) continue;
    const Node& producer = *group.producers[0];
    if (!recipe[producer].dynamic || !ScalesFreely(ClampOf(graph, producer)) ||
        group.readers[0]->op != &ops::kDepthwiseConv)
      continue;
    const Floats sizes = norms(LayerWeights(graph, producer), 0.5F);
    Floats gains = norms(LayerWeights(graph, *group.readers[0]), 0);
    if (gains.size() != sizes.size()) continue;
    for (size_t c = 0; c < gains.size(); ++c) gains[c] = std::sqrt(gains[c] / sizes[c]);
    if (std::ranges::all_of(gains, [](float gain) { return std::isfinite(gain); }))
      ApplyGains(editor, group, gains);
  }
}

bool CanEqualize(Graph graph, const ResolvedRecipe& recipe) {
  Editor editor(graph);
  return !FindGroups(editor, recipe).empty();
}

void Equalize(Graph& graph, const ResolvedRecipe& recipe, const Calibration& calibration) {
  std::map<TensorId, Halves> channels;
  for (Editor editor(graph); const Group& group : FindGroups(editor, recipe)) {
    for (const TensorId id : group.tensors)
      channels[id].fill(std::vector<Range>(graph[id].shape.last()));
  }
  if (channels.empty()) return;
  const SampleSubset samples =
      SomeSamples(*calibration.samples, SamplesWithin(graph, 4e10, 16), calibration.streaming);
  Observe(graph, {&samples, calibration.streaming, calibration.threads, calibration.progress},
          "equalizing", [&](size_t sample, TensorId id, std::span<const std::byte> stored) {
            const auto found = channels.find(id);
            if (found == channels.end()) return;
            std::vector<Range>& ranges = found->second[sample % 2];
            const std::span<const float> values = AsFloats(stored);
            for (size_t first = 0; first < values.size(); first += ranges.size()) {
              for (size_t c = 0; c < ranges.size(); ++c)
                ranges[c] = Union(ranges[c], {values[first + c], values[first + c]});
            }
          });
  Editor editor(graph);
  for (const Group& group : FindGroups(editor, recipe)) {
    // The geometric mean over the group's tensors.
    const double share = ShareOfRoom(group, recipe);
    const double exponent = share / static_cast<double>(group.tensors.size());
    Floats gains(graph[group.tensors[0]].shape.last(), 1);
    for (const TensorId id : group.tensors) {
      Halves& halves = channels.at(id);
      if (samples.size() == 1) halves[1] = halves[0];
      const std::vector<double> rooms = FindRoom(halves, share > 0.5 ? 0.95F : 0.8F);
      for (size_t c = 0; c < gains.size(); ++c)
        gains[c] *= static_cast<float>(std::pow(rooms[c], exponent));
    }
    const auto scales_freely = [&](const Node* node) {
      return ScalesFreely(ClampOf(graph, *node));
    };
    if (share == 0 && std::ranges::all_of(group.producers, scales_freely))
      gains = GainsForCoarseWeights(editor, group, channels.at(group.readers[0]->inputs[0]));
    ApplyGains(editor, group, gains);
  }
}

}  // namespace octavo
