#include "quantizer/pipeline/quantize.h"

#include <fmt/format.h>

#include "graph/edit/cache.h"
#include "graph/ir/metadata.h"
#include "quantizer/fit/fit.h"
#include "quantizer/prepare/decoder.h"
#include "quantizer/search/weight_formats.h"
#include "support/error.h"

namespace octavo {

QuantizeResult Quantize(const Graph& source, const Recipe& asked, const QuantizeOptions& options) {
  const Recipe recipe = IsDecoder(source) ? RecipeForDecoder(asked) : asked;
  const auto& [calibration, statistics, observer] = options;
  Prepared prepared = Prepare(source, recipe, observer);
  Calibrated calibrated =
      CalibrateGraph(std::move(prepared.graph), prepared.recipe, calibration, statistics, observer);
  if (IsDecoder(source)) ChooseWeightFormats(calibrated, recipe.extra_bits.value_or(0));
  const Plan plan = MakePlan(calibrated, calibrated.recipe);
  const Rewritten rewritten = Rewrite(calibrated.graph, plan, observer);
  const Graph fitted = FitLayers(calibrated, plan, rewritten, observer);
  return Conclude(fitted, {source, recipe, prepared.expansions, calibrated, plan, rewritten,
                           statistics != nullptr});
}

QuantizeResult Conclude(Graph graph, const StageResults& stages) {
  const Findings findings = Review(stages);
  const std::vector<StateLink>& links = stages.calibrated.calibration.streaming.links;
  passes::JoinProjections(graph);  // Only now, since each was fitted alone.
  RestoreNames(graph);
  if (findings.recipe_applied) graph.metadata[kRecipeMetadataKey] = ToToml(stages.recipe);
  if (!links.empty()) graph.metadata[kStateLinksKey].clear();
  for (const StateLink& link : links)
    graph.metadata[kStateLinksKey] += fmt::format("{}={}\n", link.output, link.input);
  return {findings, std::move(graph)};
}

GatheredStatistics GatherStatistics(const Graph& source, Recipe recipe, Calibration calibration) {
  if (IsDecoder(source))
    throw Error("a decoder has no ranges to save; give `quantize` the samples with --calibration");
  recipe.defaults.fuse_attention = false;  // The tensors of the fused form are among these.
  const Prepared prepared = Prepare(source, recipe);
  const Screening screening = ScreenSamples(prepared.graph, calibration);
  calibration.samples = screening.kept.get();
  return {Calibrate(prepared.graph, calibration), screening.warnings};
}

}  // namespace octavo
