#include "quantizer/quantize/quantize.h"

#include <algorithm>
#include <optional>

#include "quantizer/error.h"
#include "quantizer/quantize/equalize.h"
#include "quantizer/quantize/fit.h"
#include "quantizer/quantize/prepare.h"
#include "quantizer/recurrent/expand.h"

namespace octavo {
namespace {

constexpr Pass kCleanUp[] = {
    {"merge duplicates", passes::MergeDuplicates},
    {"cancel round trips", passes::CancelRoundTrips},
    {"remove dead nodes", passes::RemoveDeadNodes},
    {"merge duplicates", passes::MergeDuplicates},
    {"merge requantizations", passes::MergeRequantizations},
    {"remove dead nodes", passes::RemoveDeadNodes},
};

void WarnOfIdleEntries(const Recipe& recipe, std::span<const Node> before, const Graph& graph,
                       std::vector<std::string>& warnings) {
  std::vector<Node> after = graph.nodes;
  for (const Node& node : graph.nodes) {
    if (!IsRecurrent(node) || graph[node.inputs[0]].type != DataType::kFloat32) continue;
    for (const std::string& role : InnerRoles(graph, node))
      after.push_back({node.name + "/" + role, node.op, {}, {}});
  }
  for (const Rule& rule : recipe.rules) {
    const auto matches = [&](const Node& node) { return Matches(rule, node.op->name, node.name); };
    if (std::ranges::any_of(after, matches)) continue;
    warnings.push_back(
        fmt::format("the rule at {} matches no node{}", rule.origin,
                    std::ranges::any_of(before, matches) ? " that is left after simplifying" : ""));
  }
  for (const std::string& entry : recipe.ignore) {
    Recipe one;
    one.ignore = {entry};
    const auto matches = [&](const Node& node) { return IsIgnored(one, node.op->name, node.name); };
    if (std::ranges::none_of(before, matches) && std::ranges::none_of(after, matches)) {
      warnings.push_back(fmt::format("'{}' on the ignore list matches no operator or node", entry));
    }
  }
}

void RecordOrigin(Graph& graph, const Recipe& recipe, std::span<const StateLink> links) {
  graph.metadata[kRecipeMetadataKey] = ToToml(recipe);
  if (links.empty()) return;
  std::string& lines = graph.metadata[kStateLinksKey] = "";
  for (const StateLink& link : links) lines += fmt::format("{}={}\n", link.output, link.input);
}

}  // namespace

Statistics GatherStatistics(Graph graph, const Recipe& recipe, const Calibration& calibration,
                            std::vector<std::string>& warnings) {
  const uint64_t fingerprint = Fingerprint(graph);
  PrepareForQuantization(graph, ExpandWhereAsked(graph, recipe, warnings));
  const SampleSubset screened(*calibration.samples, ScreenSamples(graph, calibration, warnings));
  Calibration usable = calibration;
  usable.samples = &screened;
  Statistics statistics = Calibrate(graph, usable);
  statistics.model = fingerprint;
  return statistics;
}

QuantizeResult Quantize(Graph graph, const Recipe& given, const QuantizeOptions& options) {
  QuantizeResult result;
  const auto show = [&](std::string_view stage, const Graph& current) {
    if (options.after_pass) options.after_pass(stage, current);
  };
  if (options.statistics != nullptr && options.statistics->model != Fingerprint(graph)) {
    throw Error("the statistics were gathered on another model");
  }
  const std::vector<Node> imported = graph.nodes;
  const Recipe recipe = ExpandWhereAsked(graph, given, result.warnings);
  PrepareForQuantization(graph, recipe, options.after_pass);
  WarnOfIdleEntries(given, imported, graph, result.warnings);

  Calibration calibration = options.calibration;
  std::optional<SampleSubset> screened;
  std::optional<Statistics> gathered;
  if (calibration.samples != nullptr && recipe.calibrate) {
    calibration.samples =
        &screened.emplace(*calibration.samples, ScreenSamples(graph, calibration, result.warnings));
    if (options.statistics == nullptr) {
      Equalize(graph, recipe, calibration);
      show("equalize", graph);
      gathered = Calibrate(graph, calibration);
    }
  }
  if (!screened && options.statistics == nullptr && !recipe.fallback_range) {
    EqualizeByWeights(graph, recipe);
    show("equalize", graph);
  }
  const std::vector<StateLink>& links = calibration.streaming.links;
  RangeBook ranges(graph, recipe, gathered ? &*gathered : options.statistics, links);
  const Plan plan = MakePlan(graph, recipe, ranges, links);
  Wrapped wrapped = Wrap(graph, plan);
  show("wrap", wrapped.graph);
  RunPasses(wrapped.graph, kCleanUp, options.after_pass);
  if (screened) {
    FitLayers(graph, plan, calibration, wrapped);
    show("fit layers", wrapped.graph);
  }

  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const std::string& reason = plan.nodes[i].why_float;
    if (!reason.empty())
      result.float_nodes.push_back({graph.nodes[i].name, graph.nodes[i].op->name, reason});
  }
  result.graph = std::move(wrapped.graph);
  RestoreNames(result.graph);
  RecordOrigin(result.graph, given, links);
  return result;
}

}  // namespace octavo
