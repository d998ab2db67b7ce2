// Cross-layer equalization. Between two layers, channels that stay small are scaled up in the first
// and back down in the second, so that they use more of the codes that they share with large ones.

#pragma once

#include "quantizer/calibration/calibrate.h"
#include "quantizer/recipe/resolved.h"

namespace octavo {

// The graph's results stay the same. Each tensor that changes records its gains.
void Equalize(Graph& graph, const ResolvedRecipe& recipe, const Calibration& calibration);

// The same without samples, for ranges found at run time. It judges channels by their weights.
void EqualizeByWeights(Graph& graph, const ResolvedRecipe& recipe);

// Whether Equalize would find anything to work on.
bool CanEqualize(Graph graph, const ResolvedRecipe& recipe);

}  // namespace octavo
