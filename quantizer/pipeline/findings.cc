#include "quantizer/pipeline/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "graph/edit/cache.h"
#include "graph/recurrent/expand.h"
#include "quantizer/calibration/equalize.h"

namespace octavo {
namespace {

using Warnings = std::vector<std::string>;

Warnings ForcedExpansions(const StageResults& stages) {
  Warnings warnings;
  for (const auto& [node, role] : stages.expansions) {
    warnings.push_back(fmt::format(
        "{} stays expanded, since the fused kernels cannot follow the recipe for its '{}'", node,
        role));
  }
  return warnings;
}

// Rules and entries of the ignore list that match nothing.
Warnings IdleEntries(const StageResults& stages) {
  const Recipe& recipe = stages.recipe;
  const std::vector<Node>& imported = stages.source.nodes;
  const Graph& graph = stages.calibrated.graph;
  Warnings warnings;
  std::vector<Node> after = graph.nodes;
  // One that is gone was expanded, with its settings.
  std::ranges::copy_if(imported, std::back_inserter(after), IsRecurrent);
  for (const Node& node : graph.nodes) {
    if (!IsRecurrent(node) || graph[node.inputs[0]].type != DataType::kFloat32) continue;
    for (const std::string& role : InnerRoles(graph, node))
      after.push_back({node.name + "/" + role, node.op, {}, {}});
  }
  for (const Rule& rule : recipe.rules) {
    const auto matches = [&](const Node& node) { return Matches(rule, node.op->name, node.name); };
    if (std::ranges::any_of(after, matches)) continue;
    warnings.push_back(fmt::format(
        "the rule at {} matches no node{}", rule.origin,
        std::ranges::any_of(imported, matches) ? " that is left after simplifying" : ""));
  }
  for (const std::string& entry : recipe.ignore) {
    Recipe one;
    one.ignore = {entry};
    const auto matches = [&](const Node& node) { return IsIgnored(one, node.op->name, node.name); };
    if (std::ranges::none_of(imported, matches) && std::ranges::none_of(after, matches)) {
      warnings.push_back(fmt::format("'{}' on the ignore list matches no operator or node", entry));
    }
  }
  return warnings;
}

Warnings OddSamples(const StageResults& stages) { return stages.calibrated.screening.warnings; }

// Keys that no node of the plan follows.
Warnings IdleKeys(const StageResults& stages) {
  const Graph& graph = stages.calibrated.graph;
  const Plan& plan = stages.plan;
  const bool calibrated = stages.calibrated.statistics != nullptr;
  Warnings warnings;
  using Test = std::function<bool(const Node&, const NodePlan&)>;
  const auto find = [&](const Test& test) -> const Node* {
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      if (test(graph.nodes[i], plan.nodes[i])) return &graph.nodes[i];
    }
    return nullptr;
  };
  // A key is idle if some node has it changed, and none of those meets its condition.
  const auto check = [&]<typename T>(const char* key, T NodeSettings::* member, const Test& applies,
                                     const char* why) {
    const Test changed = [&](const Node&, const NodePlan& own) {
      return own.settings.*member != NodeSettings().*member;
    };
    const Test followed = [&](const Node& node, const NodePlan& own) {
      return changed(node, own) && applies(node, own);
    };
    if (find(changed) != nullptr && find(followed) == nullptr)
      warnings.push_back(fmt::format("key '{}' has no effect: {}", key, why));
  };
  check(
      "dynamic", &NodeSettings::dynamic, [&](const Node&, const NodePlan&) { return !calibrated; },
      "calibration gives every range, unless calibrate = false");
  check(
      "percentile", &NodeSettings::percentile,
      [](const Node&, const NodePlan& own) {
        return own.settings.estimator == Estimator::kPercentile;
      },
      "it needs estimator = \"percentile\"");
  check(
      "estimator", &NodeSettings::estimator,
      [&](const Node&, const NodePlan&) { return calibrated; }, "nothing is calibrated");
  check(
      "headroom", &NodeSettings::headroom,
      [&](const Node& node, const NodePlan& own) {
        return calibrated && (own.settings.activations == Precision::kInt16 || IsRecurrent(node) ||
                              stages.recipe.io == IoType::kInt16);
      },
      "it is only for calibrated int16 ranges");
  const auto asks_for_blocks = [](const Node&, const NodePlan& own) {
    return own.settings.block_size.value_or(0) > 0;
  };
  const auto has_blocks = [](const Tensor& tensor) { return tensor.quantization.block > 0; };
  const bool by_default = IsDecoder(graph) && !stages.recipe.defaults.block_size;
  if (!by_default && find(asks_for_blocks) != nullptr &&
      std::ranges::none_of(stages.rewritten.graph.tensors, has_blocks)) {
    warnings.emplace_back(
        "key 'block_size' has no effect: it needs per_channel, a table or a fully_connected node "
        "with a scale for each row of its input, and rows of a multiple of 32 weights");
  }
  if (stages.recipe.extra_bits && !IsDecoder(graph))
    warnings.emplace_back("key 'extra_bits' has no effect: it is only for decoders");
  const Node* fixed = find([](const Node& node, const NodePlan& own) {
    const OutputRange output = node.op->rule.output;
    return own.quantized && own.settings.range && output != OutputRange::kMeasured &&
           output != OutputRange::kSameAsInputs;
  });
  if (fixed != nullptr) {
    warnings.push_back(fmt::format(
        "key 'range' has no effect on {}, whose operator fixes its range", Describe(*fixed)));
  }
  return warnings;
}

// Saved statistics stand in for the samples only as far as ranges go.
Warnings SkippedSteps(const StageResults& stages) {
  if (!stages.saved_statistics) return {};
  const Plan& plan = stages.plan;
  Warnings warnings;
  if (std::ranges::none_of(plan.nodes, &NodePlan::quantized) && plan.io.empty())
    warnings.emplace_back("the statistics have no effect: the recipe quantizes no activations");
  if (CanEqualize(stages.calibrated.graph, stages.calibrated.recipe)) {
    warnings.emplace_back(
        "equalization is skipped, since it would change the tensors that the statistics describe; "
        "set equalize = false to accept that");
  }
  const auto wants_fit = [&](const auto& layer) {
    const NodeSettings& settings = plan.nodes[layer.second].settings;
    return settings.bias_correction || settings.compensated_rounding;
  };
  if (!stages.calibrated.screening.kept &&
      std::ranges::any_of(stages.rewritten.layers, wants_fit)) {
    warnings.emplace_back(
        "bias correction and compensated rounding are skipped, since statistics do not hold the "
        "samples; add --calibration, or set both keys to false");
  }
  return warnings;
}

int64_t CountIntegerNodes(const Graph& graph) {
  return std::ranges::count_if(graph.nodes, [&](const Node& node) {
    const TensorView input = graph.View(node.inputs[0]);
    return input.is_quantized() && !input.is_constant() && !node.op->traits.converts;
  });
}

bool RecipeApplied(const StageResults& stages) {
  return CountIntegerNodes(stages.calibrated.graph) == 0 || !stages.rewritten.layers.empty() ||
         std::ranges::any_of(stages.plan.nodes, &NodePlan::quantized);
}

Warnings IntegerNodes(const StageResults& stages) {
  const Graph& graph = stages.calibrated.graph;
  const int64_t count = CountIntegerNodes(graph);
  if (count == 0) return {};
  if (RecipeApplied(stages)) {
    return {fmt::format(
        "{} of {} nodes are quantized already, and stay as they are whatever the recipe", count,
        graph.nodes.size())};
  }
  return {
      fmt::format("the model is quantized already, so the recipe changes {}; to quantize it "
                  "another way, start from the float model",
                  stages.plan.io.empty() ? "nothing" : "only its inputs and outputs")};
}

}  // namespace

Findings Review(const StageResults& stages) {
  Findings findings{{}, {}, RecipeApplied(stages)};
  for (const auto check :
       {ForcedExpansions, IdleEntries, OddSamples, IdleKeys, SkippedSteps, IntegerNodes})
    std::ranges::move(check(stages), std::back_inserter(findings.warnings));
  const std::vector<Node>& nodes = stages.calibrated.graph.nodes;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const std::string& reason = stages.plan.nodes[i].why_float;
    if (!reason.empty()) findings.float_nodes.push_back({nodes[i].name, nodes[i].op->name, reason});
  }
  return findings;
}

}  // namespace octavo
