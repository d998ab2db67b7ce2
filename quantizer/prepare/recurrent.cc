#include "quantizer/prepare/recurrent.h"

#include <algorithm>

#include "graph/recurrent/expand.h"

namespace octavo {
namespace {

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

}  // namespace

bool StaysExportable(const ops::Recurrence& shape, const NodeSettings& settings) {
  return !shape.gru && settings.activations == Precision::kInt8 && settings.weight_bits == 8 &&
         !settings.recurrent_per_channel && !settings.wide_hidden;
}

Expanded ExpandWhereAsked(Graph graph, const Recipe& recipe) {
  std::vector<ForcedExpansion> forced;
  Recipe result = recipe;
  ExpandRecurrent(graph, [&](const Node& node) {
    const NodeSettings settings = SettingsFor(recipe, node.op->name, node.name);
    if (settings.activations == Precision::kFloat) return false;
    if (settings.fuse_recurrent) {
      const std::string role = FindDemand(graph, node, recipe);
      if (role.empty()) return false;
      forced.push_back({Describe(node), role});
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
    const Rule outside{
        .names = {node.name, node.name + "/step", node.name + "/input", node.name + "/result"},
        .settings = {{"activations", Name(settings.activations)}}};
    result.rules.insert(result.rules.begin(), {inside, outside});
    return true;
  });
  return {std::move(graph), std::move(result), std::move(forced)};
}

}  // namespace octavo
