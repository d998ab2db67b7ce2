// Moves outlier channels from the inputs of layers into their weights, where those inputs have a
// scale for each row.
//
// A transformer's activations have a few channels that are far larger than the rest, in every row,
// and these set each row's step. Each channel is therefore multiplied by a gain, and may be
// centred, before it is quantized, and the weights and bias take the inverse. The gains are of the
// kind of SmoothQuant (Xiao and others, 2022). Their strength is chosen for each tensor, by the
// rounding error that it leaves. A layer norm that nothing else reads applies them at no cost.

#pragma once

#include "quantizer/calibration/calibrate.h"
#include "quantizer/recipe/resolved.h"

namespace octavo {

// Adds its nodes to `recipe`.
void SmoothOutliers(Graph& graph, ResolvedRecipe& recipe, const Calibration& calibration);

}  // namespace octavo
