// The quantizer's stages, in order. verified.h adds the last one, which judges the result.

#pragma once

#include "quantizer/pipeline/findings.h"

namespace octavo {

struct QuantizeOptions {
  // To have no samples is an Error only if the recipe needs a range that nothing else gives.
  Calibration calibration = {};
  // From GatherStatistics on this graph. They then give the ranges, and samples serve only to fit
  // the layers.
  const Statistics* statistics = nullptr;
  PassObserver after_pass = {};
};

struct QuantizeResult : Findings {
  Graph graph;  // Lowered and valid: ready for Compile.
};

// `source` is lowered and valid, as ReadGraph returns it.
QuantizeResult Quantize(const Graph& source, const Recipe& asked,
                        const QuantizeOptions& options = {});

// Its last step: reviews the stages, gives the fitted graph's tensors their source's names again,
// and records what later commands need to know.
QuantizeResult Conclude(Graph graph, const StageResults& stages);

struct GatheredStatistics {
  Statistics statistics;
  std::vector<std::string> warnings;
};

// What Quantize would find in the samples, for a later run with the same graph and recipe.
GatheredStatistics GatherStatistics(const Graph& source, Recipe recipe, Calibration calibration);

}  // namespace octavo
