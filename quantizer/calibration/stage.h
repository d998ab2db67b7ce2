// Stage 2: equalizes a prepared graph, and finds the statistics of its tensors.

#pragma once

#include "graph/passes/passes.h"
#include "quantizer/calibration/screening.h"
#include "quantizer/recipe/resolved.h"

namespace octavo {

struct Calibrated {
  Graph graph;  // Later stages add or remove no node.
  ResolvedRecipe recipe;
  Screening screening = {};
  Calibration calibration =
      {};  // Over the samples that were kept, or none if the recipe uses none.
  std::shared_ptr<const Statistics> statistics = {};  // Null if nothing gives any.
  std::map<TensorId, Range> mask_ranges = {};
};

// `saved` statistics, if not null, stand in for running the samples, and must outlive the result.
Calibrated CalibrateGraph(Graph graph, ResolvedRecipe given, const Calibration& calibration,
                          const Statistics* saved, const PassObserver& observer);

}  // namespace octavo
