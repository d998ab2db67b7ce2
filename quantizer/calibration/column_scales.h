// Key "column_scales": a float input whose columns are in different units is brought to one range
// in float, and the layer that reads it takes the inverse into its weights and bias.

#pragma once

#include "quantizer/calibration/calibrate.h"
#include "quantizer/recipe/resolved.h"

namespace octavo {

// Changes only the layers that gain at least a bit, and says whether there were any. The nodes that
// it adds join `recipe`.
bool ScaleColumns(Graph& graph, ResolvedRecipe& recipe, const Calibration& calibration);

}  // namespace octavo
