#include "quantizer/pipeline/findings.h"

#include <algorithm>
#include <functional>

#include "graph/recurrent/expand.h"
#include "support/error.h"

namespace octavo {

void WarnOfIdleEntries(const Recipe& recipe, std::span<const Node> imported, const Graph& graph,
                       std::vector<std::string>& warnings) {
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
}

void WarnOfIdleKeys(const Recipe& recipe, const Graph& graph, const Plan& plan, bool calibrated,
                    std::vector<std::string>& warnings) {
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
                              recipe.io == IoType::kInt16);
      },
      "it is only for calibrated int16 ranges");
  const Node* fixed = find([](const Node& node, const NodePlan& own) {
    const OutputRange output = node.op->rule.output;
    return own.quantized && own.settings.range && output != OutputRange::kMeasured &&
           output != OutputRange::kSameAsInputs;
  });
  if (fixed != nullptr) {
    warnings.push_back(fmt::format(
        "key 'range' has no effect on {}, whose operator fixes its range", Describe(*fixed)));
  }
}

}  // namespace octavo
