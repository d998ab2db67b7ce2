#include "quantizer/pipeline/quantize.h"

#include <fmt/format.h>

#include "graph/ir/metadata.h"
#include "quantizer/fit/fit.h"

namespace octavo {
namespace {

// Gives tensors their source's names again, and records what later commands need to know.
Graph Annotate(Graph graph, const Recipe& recipe, const Findings& findings,
               std::span<const StateLink> links) {
  RestoreNames(graph);
  if (findings.recipe_applied) graph.metadata[kRecipeMetadataKey] = ToToml(recipe);
  if (!links.empty()) graph.metadata[kStateLinksKey].clear();
  for (const StateLink& link : links)
    graph.metadata[kStateLinksKey] += fmt::format("{}={}\n", link.output, link.input);
  return graph;
}

}  // namespace

QuantizeResult Quantize(const Graph& source, const Recipe& recipe, const QuantizeOptions& options) {
  const auto& [calibration, statistics, observer] = options;

  Prepared prepared = Prepare(source, recipe, observer);
  const Calibrated calibrated =
      CalibrateGraph(std::move(prepared.graph), prepared.recipe, calibration, statistics, observer);
  const Plan plan = MakePlan(calibrated, prepared.recipe);
  const Rewritten rewritten = Rewrite(calibrated.graph, plan, observer);
  const Graph fitted = FitLayers(calibrated, plan, rewritten, observer);

  const Findings findings =
      Review({source, recipe, prepared, calibrated, plan, rewritten, statistics != nullptr});
  return {findings, Annotate(fitted, recipe, findings, calibration.streaming.links)};
}

GatheredStatistics GatherStatistics(const Graph& source, const Recipe& recipe,
                                    Calibration calibration) {
  const Prepared prepared = Prepare(source, recipe);
  const Screening screening = ScreenSamples(prepared.graph, calibration);
  calibration.samples = screening.kept.get();
  return {Calibrate(prepared.graph, calibration), screening.warnings};
}

}  // namespace octavo
