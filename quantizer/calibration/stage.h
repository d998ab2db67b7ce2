// Stage 2: equalizes a prepared graph, and finds the statistics of its tensors.

#pragma once

#include "graph/passes/passes.h"
#include "quantizer/calibration/screening.h"
#include "quantizer/recipe/resolved.h"

namespace octavo {

struct Calibrated {
  Graph graph;
  Screening screening = {};
  Calibration calibration =
      {};  // Over the samples that were kept, or none if the recipe uses none.
  std::shared_ptr<const Statistics> statistics = {};  // Null if nothing gives any.
};

// `saved` statistics, if not null, stand in for running the samples, and must outlive the result.
Calibrated CalibrateGraph(Graph graph, const ResolvedRecipe& recipe, const Calibration& calibration,
                          const Statistics* saved, const PassObserver& observer);

}  // namespace octavo
