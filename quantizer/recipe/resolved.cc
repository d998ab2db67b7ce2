#include "quantizer/recipe/resolved.h"

#include <algorithm>

#include "graph/recurrent/expand.h"

namespace octavo {
namespace {

ResolvedNode Resolve(const Recipe& recipe, const Graph& graph, const Node& node) {
  ResolvedNode resolved{SettingsFor(recipe, node.op->name, node.name)};
  resolved.ignored = IsIgnored(recipe, node.op->name, node.name);
  const auto is_set_by_rule = [&](const char* key) {
    return std::ranges::any_of(recipe.rules, [&](const Rule& rule) {
      return std::ranges::count(rule.settings, key, &Setting::key) > 0 &&
             Matches(rule, node.op->name, node.name);
    });
  };
  resolved.typed_by_rule = is_set_by_rule("activations");
  resolved.bits_by_rule = is_set_by_rule("weight_bits");
  if (!IsRecurrent(node) || graph[node.inputs[0]].type != DataType::kFloat32 ||
      recipe.rules.empty())
    return resolved;
  const std::optional<Range> outer = SettingsFor(recipe, "", node.name).range;
  for (const std::string& role : InnerRoles(graph, node)) {
    const std::optional<Range> inner = SettingsFor(recipe, "", node.name + "/" + role).range;
    if (inner && inner != outer) resolved.inner_ranges[role] = *inner;
  }
  return resolved;
}

}  // namespace

ResolvedRecipe::ResolvedRecipe(const Recipe& recipe, const Graph& graph)
    : defaults(recipe.defaults),
      calibrate(recipe.calibrate),
      io(recipe.io),
      input_range(recipe.input_range),
      fallback_range(recipe.fallback_range),
      float_ends(recipe.float_ends) {
  for (const Node& node : graph.nodes) nodes_[{node.op, node.name}] = Resolve(recipe, graph, node);
}

void ResolvedRecipe::SetFloatEnd(const Node& node) {
  Edit(node).activations = Precision::kFloat;
  Edit(node).at_float_end = true;
}

}  // namespace octavo
