#include "quantizer/plan/ranges.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "graph/edit/layer.h"
#include "graph/ir/format.h"
#include "graph/recurrent/expand.h"
#include "quantizer/calibration/estimators.h"
#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo {
namespace {

constexpr Range kEverything{-INFINITY, INFINITY};

// Of its operands, given what matters of each tensor after it.
Range RelevantTo(const Graph& graph, const Node& node, const std::vector<Range>& later,
                 Precision precision) {
  // These are within 1e-7 of zero below some point, and trained layers reach hundreds beyond it.
  static constexpr std::pair<const Operator*, float> kGates[] = {
      {&ops::kGelu, -6}, {&ops::kGeluTanh, -6}, {&ops::kHardSwish, -3}, {&ops::kSilu, -20}};
  for (const auto& [gate, shut] : kGates) {
    if (node.op == gate) return {shut, INFINITY};
  }
  if (node.op->family == &ops::kUnaryFamily && precision != Precision::kFloat) {
    const float flat = static_cast<const ops::UnaryOperator*>(node.op)
                           ->flat_beyond[precision == Precision::kInt16 ? 1 : 0];
    if (flat != INFINITY) return {-flat, flat};
  }
  if (!node.op->traits.commutes_with_clamp) return kEverything;
  return ComposeClamps(later[Index(node.outputs[0])], ClampOf(graph, node));
}

}  // namespace

std::vector<Range> FindRelevantRanges(const Graph& graph,
                                      const std::function<Precision(const Node&)>& precision_of) {
  std::vector<Range> ranges(graph.tensors.size(), kEverything);
  std::vector<bool> read(graph.tensors.size());
  for (const TensorId id : graph.outputs) read[Index(id)] = true;
  for (const Node& node : std::views::reverse(graph.nodes)) {
    // A recurrent node reads its own results.
    for (size_t i = 0; IsRecurrent(node) && i < node.outputs.size(); ++i)
      ranges[Index(node.outputs[i])] = kEverything;
    const Range range = RelevantTo(graph, node, ranges, precision_of(node));
    for (const TensorId id : node.inputs) {
      if (id == kNoTensor) continue;
      ranges[Index(id)] = read[Index(id)] ? Union(ranges[Index(id)], range) : range;
      read[Index(id)] = true;
    }
  }
  return ranges;
}

TensorRanges::TensorRanges(const Calibrated& calibrated, const ResolvedRecipe& recipe)
    : graph_(calibrated.graph),
      recipe_(recipe),
      statistics_(calibrated.statistics.get()),
      mask_ranges_(calibrated.mask_ranges),
      producers_(graph_.tensors.size()),
      relevant_(
          FindRelevantRanges(graph_, [&](const Node& node) { return recipe[node].activations; })) {
  const Graph& graph = graph_;
  for (const Node& node : graph.nodes) {
    const std::optional<Range> range = recipe[node].range;
    for (const TensorId id : node.outputs) {
      producers_[Index(id)] = &node;
      if (range) given_[id] = *range;
    }
  }
  for (const auto& [name, range] : recipe.input_range) {
    bool found = false;
    for (const TensorId id : graph.inputs) {
      const std::string& own = graph[id].name;
      if (graph[id].type != DataType::kFloat32 ||
          name != (recipe.input_range.contains(own) ? own : "*"))
        continue;
      given_[id] = range;
      found = true;
    }
    if (!found && name != "*")
      throw Error("key 'input_range' names '{}', but the model has no such float input", name);
  }
  for (const StateLink& link : calibrated.calibration.streaming.links)
    linked_[graph.inputs[link.input]] = graph.outputs[link.output];
}

std::optional<Range> TensorRanges::Estimate(TensorId id, const NodeSettings& settings) {
  if (statistics_ == nullptr) return {};
  const Histogram* found = statistics_->Find(graph_[id].name);
  if (found == nullptr) {
    if (graph_[id].kind == TensorKind::kState) return Range();  // Nothing ever writes it.
    throw Error("the statistics lack tensor '{}'; calibrate with the same recipe", graph_[id].name);
  }
  const auto [entry, added] =
      estimates_.try_emplace({id, settings.activations, settings.symmetric, settings.estimator});
  if (added) entry->second = EstimateRange(*found, settings);
  return entry->second;
}

Range TensorRanges::FindInner(const Node& node, const std::string& role,
                              const NodeSettings& settings) const {
  const std::string name = node.name + "/" + role;
  if (const auto& given = recipe_[node].inner_ranges; given.contains(role)) return given.at(role);
  if (statistics_ != nullptr && statistics_->tensors.contains(name))
    return EstimateRange(statistics_->tensors.at(name), settings);
  if (recipe_.fallback_range) return *recipe_.fallback_range;
  throw Error("its inner tensor '{}' has no range: {}", role, HowToGiveRanges(recipe_));
}

bool TensorRanges::IsCalibratedOn(TensorId input, DataType type) const {
  if (statistics_ == nullptr || IsGiven(input) || linked_.contains(input) ||
      graph_[input].trained_range) {
    return false;
  }
  const auto found = statistics_->sample_types.find(graph_[input].name);
  return found != statistics_->sample_types.end() && found->second == type;
}

const char* HowToGiveRanges(const ResolvedRecipe& recipe) {
  return recipe.calibrate ? "pass --calibration, or set fallback_range"
                          : "set fallback_range, or set calibrate = true and give samples";
}

std::optional<Range> TensorRanges::Find(TensorId id, const NodeSettings& settings) {
  const Tensor& tensor = graph_[id];
  if (const auto given = given_.find(id); given != given_.end()) return given->second;
  if (const auto link = linked_.find(id); link != linked_.end() && !linked_.contains(link->second))
    return Find(link->second, settings);
  if (tensor.trained_range) return tensor.trained_range;
  if (mask_ranges_.contains(id)) return mask_ranges_.at(id);
  if (tensor.is_constant()) {
    Range range;
    for (const float value : tensor.values<float>()) {
      if (std::isfinite(value)) range = Union(range, {value, value});
    }
    return range;
  }
  const Node* producer = producers_[Index(id)];
  if (const std::optional<Range> range = Estimate(id, settings)) {
    return ComposeClamps(*range, relevant_[Index(id)]);
  }
  // Under `dynamic`, inputs are measured and the fallback is for results.
  if (!recipe_.fallback_range ||
      (producer == nullptr && settings.dynamic && tensor.kind != TensorKind::kState))
    return {};
  return producer == nullptr ? recipe_.fallback_range
                             : ComposeClamps(*recipe_.fallback_range, ClampOf(graph_, *producer));
}

}  // namespace octavo
