#include "graph/passes/live_channels.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "graph/passes/integer_layer.h"

namespace octavo::passes {
namespace {

// Shared weights are left alone, since a pruned copy for each reader could enlarge the model.
std::vector<bool> FindEditableLayers(const Graph& graph) {
  std::map<ConstantData, int> reads;
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.inputs) {
      if (id != kNoTensor && graph[id].is_constant()) ++reads[graph[id].data];
    }
  }
  std::vector<bool> editable;
  for (const Node& node : graph.nodes) {
    editable.push_back(!node.frozen && IsIntegerLayer(graph, node) &&
                       reads[graph[node.inputs[ops::kFilter]].data] == 1);
  }
  return editable;
}

// Tensors that must have the same channels.
struct Group {
  std::vector<TensorId> tensors;
  std::vector<bool> kept;
  int32_t kept_count = 0;
  int32_t minimum = 1;
  bool whole = false;  // It loses no channel.
};

// Works back from what must stay. Each channel of each tensor is followed at most once, so the
// fixed point takes time in proportion to the weights.
class Search {
 public:
  Search(const Graph& graph, int32_t multiple)
      : graph_(graph),
        multiple_(multiple),
        parents_(graph.tensors.size()),
        groups_(graph.tensors.size()),
        producers_(graph.tensors.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
    live_.editable_layers = FindEditableLayers(graph);
    for (ChannelRanges& ranges : FindChannelRanges(graph)) {
      const std::vector<bool> none(ranges.size());
      Group& group = groups_[live_.tensors.size()];
      group.tensors = {TensorId(live_.tensors.size())};
      group.kept = none;
      live_.tensors.push_back({std::move(ranges), none, none});
    }
  }

  LiveChannels Run() && {
    for (const TensorId id : graph_.outputs) Pin(id);
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      const Node& node = graph_.nodes[i];
      if (live_.editable_layers[i]) {
        AddLayer(node);
      } else if (!node.frozen && IsChannelwise(graph_, node)) {
        AddChannelwise(node);
      } else {
        for (const TensorId id : node.inputs) Pin(id);
        for (const TensorId id : node.outputs) Pin(id);
      }
    }
    for (Group& group : groups_) {
      if (group.whole || !Shrinks(group)) KeepWhole(group);
    }
    while (!pending_.empty()) {
      const auto [id, channel] = pending_.back();
      pending_.pop_back();
      Follow(id, channel);
    }
    for (Group& group : groups_) Settle(group);
    return std::move(live_);
  }

 private:
  int32_t CountOf(TensorId id) const { return static_cast<int32_t>(live_[id].ranges.size()); }

  size_t RootOf(TensorId id) const {
    size_t root = Index(id);
    while (parents_[root] != root) root = parents_[root];
    return root;
  }
  Group& GroupOf(TensorId id) { return groups_[RootOf(id)]; }

  void Pin(TensorId id) {
    if (id != kNoTensor) GroupOf(id).whole = true;
  }

  // Gives a node's input and output the same channels.
  void Tie(TensorId input, TensorId output) {
    if (CountOf(input) != CountOf(output) || graph_[input].is_constant()) {
      Pin(input);
      Pin(output);
      return;
    }
    size_t large = RootOf(input);
    size_t small = RootOf(output);
    if (large == small) return;
    if (groups_[large].tensors.size() < groups_[small].tensors.size()) std::swap(large, small);
    parents_[small] = large;
    const Group absorbed = std::exchange(groups_[small], {});
    Group& group = groups_[large];
    group.tensors.insert(group.tensors.end(), absorbed.tensors.begin(), absorbed.tensors.end());
    group.minimum = std::max(group.minimum, absorbed.minimum);
    group.whole = group.whole || absorbed.whole;
  }

  void AddChannelwise(const Node& node) {
    const TensorId output = node.outputs[0];
    producers_[Index(output)] = &node;
    for (const TensorId id : node.inputs) {
      if (id == kNoTensor || graph_[id].shape.last() == 1) continue;  // It is broadcast.
      if (graph_[id].is_constant() && CountOf(id) == CountOf(output)) {
        Pin(id);  // The node gets a narrower copy.
      } else {
        Tie(id, output);
      }
    }
  }

  void AddLayer(const Node& node) {
    const TensorId input = node.inputs[ops::kData];
    const TensorId output = node.outputs[0];
    producers_[Index(output)] = &node;
    const ops::Convolution& shape =
        layers_.try_emplace(&node, graph_, node, live_[input].ranges).first->second.shape();
    // With one scale left it would count as per tensor, for which lowering rounds in another way.
    if (graph_[node.inputs[ops::kFilter]].quantization.scales.size() > 1)
      GroupOf(output).minimum = 2;
    if (shape.groups == 1) {
      if (graph_[input].is_constant() || shape.input_channels % CountOf(input) != 0) Pin(input);
    } else if (shape.group_inputs() == 1 && shape.group_outputs() == 1 &&
               CountOf(output) == shape.output_channels) {
      Tie(input, output);
    } else {
      Pin(input);
      Pin(output);
    }
  }

  // How many channels the group ends with, if it needs no more than it does now.
  int32_t FinalCount(const Group& group) const {
    const int32_t step = std::ssize(group.kept) % multiple_ == 0 ? multiple_ : 1;
    const int32_t count = std::max(group.kept_count, group.minimum);
    return count + (step - count % step) % step;
  }
  bool Shrinks(const Group& group) const { return FinalCount(group) < std::ssize(group.kept); }

  void Mark(TensorId id, int32_t channel) {
    std::vector<bool>& needed = live_.tensors[Index(id)].needed;
    if (!needed[channel]) pending_.emplace_back(id, channel);
    needed[channel] = true;
  }

  void KeepWhole(Group& group) {
    group.whole = true;
    for (const TensorId id : group.tensors) {
      for (int32_t channel = 0; channel < CountOf(id); ++channel) Mark(id, channel);
    }
  }

  void Need(TensorId id, int32_t channel) {
    if (live_[id].needed[channel]) return;
    Mark(id, channel);
    Group& group = GroupOf(id);
    if (group.kept[channel]) return;
    group.kept[channel] = true;
    ++group.kept_count;
    if (!Shrinks(group)) KeepWhole(group);
  }

  // Needs what a needed channel is computed from.
  void Follow(TensorId output, int32_t channel) {
    const Node* node = producers_[Index(output)];
    if (node == nullptr) return;
    if (const auto layer = layers_.find(node); layer != layers_.end()) {
      // Float sums count as one channel.
      for (int32_t i = channel; i < layer->second.shape().output_channels; i += CountOf(output))
        FollowLayer(*node, layer->second, i);
      return;
    }
    for (const TensorId id : node->inputs) {
      if (id != kNoTensor) Need(id, channel % CountOf(id));
    }
  }

  void FollowLayer(const Node& node, const IntegerLayer& layer, int32_t output) {
    const TensorId data = node.inputs[ops::kData];
    if (GroupOf(data).whole) return;
    const CodeRange range = RangeAt(live_[node.outputs[0]].ranges, output);
    if (IsConstant(range) && layer.EpilogueFor(output, range.min)) return;
    const bool folds = layer.CanFold(output);
    const int32_t count = CountOf(data);
    layer.ForEachWeight(output, [&](int32_t input, int32_t weight) {
      const CodeRange factors = layer.factors(input);
      if (weight != 0 && !(IsConstant(factors) && (folds || factors.min == 0)))
        Need(data, input % count);
    });
  }

  // Makes up the count with the first dead channels.
  void Settle(Group& group) {
    int32_t missing = FinalCount(group) - group.kept_count;
    for (auto&& kept : group.kept) kept = kept || group.whole || missing-- > 0;
    for (const TensorId id : group.tensors) {
      live_.tensors[Index(id)].kept = group.kept;
      live_.tensors[Index(id)].shrinks = !group.whole;
    }
  }

  const Graph& graph_;
  int32_t multiple_;
  LiveChannels live_;
  std::vector<size_t> parents_;         // A forest of tensors, with a tree for each group.
  std::vector<Group> groups_;           // By the root of its tree. The others are empty.
  std::vector<const Node*> producers_;  // Null where all of the node's inputs are pinned.
  std::map<const Node*, IntegerLayer> layers_;
  std::vector<std::pair<TensorId, int32_t>> pending_;  // Needed, and not yet followed.
};

}  // namespace

LiveChannels FindLiveChannels(const Graph& graph, int32_t multiple) {
  return Search(graph, multiple).Run();
}

}  // namespace octavo::passes
