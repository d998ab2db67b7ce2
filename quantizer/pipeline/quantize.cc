#include "quantizer/pipeline/quantize.h"

#include <algorithm>
#include <optional>

#include "graph/ir/summary.h"
#include "graph/recurrent/expand.h"
#include "quantizer/calibration/equalize.h"
#include "quantizer/fit/fit.h"
#include "quantizer/pipeline/findings.h"
#include "quantizer/prepare/prepare.h"
#include "quantizer/prepare/recurrent.h"
#include "support/error.h"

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

// Gives whether the recipe made the model, which it did not if all that it found was integer.
bool WarnOfIntegerNodes(const Graph& graph, const Plan& plan, const Rewritten& rewritten,
                        std::vector<std::string>& warnings) {
  const auto integer = std::ranges::count_if(graph.nodes, [&](const Node& node) {
    return graph.View(node.inputs[0]).is_quantized() && !graph[node.inputs[0]].is_constant() &&
           !node.op->traits.converts;
  });
  if (integer == 0) return true;
  if (std::ranges::any_of(plan.nodes, &NodePlan::quantized) || !rewritten.layers.empty()) {
    warnings.push_back(fmt::format(
        "{} of {} nodes are quantized already, and stay as they are whatever the recipe", integer,
        graph.nodes.size()));
    return true;
  }
  warnings.push_back(fmt::format(
      "the model is quantized already, so the recipe changes {}; to quantize it another way, start "
      "from the float model",
      plan.io.empty() ? "nothing" : "only its inputs and outputs"));
  return false;
}

// Saved statistics stand in for the samples only as far as ranges go.
void WarnOfSkippedSteps(const Graph& graph, const Recipe& recipe, const Plan& plan,
                        const Rewritten& rewritten, bool has_samples,
                        std::vector<std::string>& warnings) {
  if (std::ranges::none_of(plan.nodes, &NodePlan::quantized) && plan.io.empty())
    warnings.emplace_back("the statistics have no effect: the recipe quantizes no activations");
  if (CanEqualize(graph, recipe)) {
    warnings.emplace_back(
        "equalization is skipped, since it would change the tensors that the statistics describe; "
        "set equalize = false to accept that");
  }
  const auto wants_fit = [&](const auto& layer) {
    const NodeSettings& settings = plan.nodes[layer.second].settings;
    return settings.bias_correction || settings.compensated_rounding;
  };
  if (!has_samples && std::ranges::any_of(rewritten.layers, wants_fit)) {
    warnings.emplace_back(
        "bias correction and compensated rounding are skipped, since statistics do not hold the "
        "samples; add --calibration, or set both keys to false");
  }
}

// As with a spectrum, whose few loud values set the scale. Its own SQNR does not show that.
void WarnOfCoarseInputs(const Graph& graph, const Recipe& recipe, TensorRanges& ranges,
                        std::vector<std::string>& warnings) {
  if (recipe.defaults.activations != Precision::kInt8 || !recipe.rules.empty()) return;
  for (const TensorId id : graph.inputs) {
    const double lost =
        graph[id].type == DataType::kFloat32 ? ranges.UnderflowShare(id, recipe.defaults) : 0;
    if (lost <= 0.75) continue;
    warnings.push_back(fmt::format(
        "{:.0f}% of the values of input '{}' round to zero at 8 bits; if small ones matter, use "
        "recipe 'int16'",
        100 * lost, graph[id].name));
  }
}

void RecordLinks(Graph& graph, std::span<const StateLink> links) {
  if (links.empty()) return;
  std::string& lines = graph.metadata[kStateLinksKey] = "";
  for (const StateLink& link : links) lines += fmt::format("{}={}\n", link.output, link.input);
}

}  // namespace

Statistics GatherStatistics(Graph graph, const Recipe& recipe, const Calibration& calibration,
                            std::vector<std::string>& warnings) {
  PrepareForQuantization(graph, ExpandWhereAsked(graph, recipe, warnings));
  const SampleSubset screened(*calibration.samples, ScreenSamples(graph, calibration, warnings));
  Calibration usable = calibration;
  usable.samples = &screened;
  return Calibrate(graph, usable);
}

QuantizeResult Quantize(Graph graph, const Recipe& recipe, const QuantizeOptions& options) {
  QuantizeResult result;
  const auto show = [&](std::string_view stage, const Graph& current) {
    if (options.after_pass) options.after_pass(stage, current);
  };
  const std::vector<Node> imported = graph.nodes;
  const Recipe extended = ExpandWhereAsked(graph, recipe, result.warnings);
  PrepareForQuantization(graph, extended, options.after_pass);
  WarnOfIdleEntries(recipe, imported, graph, result.warnings);

  Calibration calibration = options.calibration;
  std::optional<SampleSubset> screened;
  std::optional<Statistics> gathered;
  if (calibration.samples != nullptr && extended.calibrate) {
    calibration.samples =
        &screened.emplace(*calibration.samples, ScreenSamples(graph, calibration, result.warnings));
    if (options.statistics == nullptr) {
      Equalize(graph, extended, calibration);
      show("equalize", graph);
      gathered = Calibrate(graph, calibration);
    }
  }
  if (!screened && options.statistics == nullptr && !extended.fallback_range) {
    EqualizeByWeights(graph, extended);
    show("equalize", graph);
  }
  const std::vector<StateLink>& links = calibration.streaming.links;
  TensorRanges ranges(graph, extended, gathered ? &*gathered : options.statistics, links);
  const Plan plan = MakePlan(graph, extended, ranges, links);
  Rewritten rewritten = Rewrite(graph, plan);
  WarnOfIdleKeys(extended, graph, plan, gathered || options.statistics != nullptr, result.warnings);
  WarnOfCoarseInputs(graph, recipe, ranges, result.warnings);
  if (options.statistics != nullptr)
    WarnOfSkippedSteps(graph, extended, plan, rewritten, screened.has_value(), result.warnings);
  if (WarnOfIntegerNodes(graph, plan, rewritten, result.warnings))
    rewritten.graph.metadata[kRecipeMetadataKey] = ToToml(recipe);
  show("wrap", rewritten.graph);
  RunPasses(rewritten.graph, kCleanUp, options.after_pass);
  if (screened) {
    FitLayers(graph, plan, calibration, rewritten);
    show("fit layers", rewritten.graph);
  }

  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const std::string& reason = plan.nodes[i].why_float;
    if (!reason.empty())
      result.float_nodes.push_back({graph.nodes[i].name, graph.nodes[i].op->name, reason});
  }
  result.graph = std::move(rewritten.graph);
  RestoreNames(result.graph);
  RecordLinks(result.graph, links);
  return result;
}

}  // namespace octavo
