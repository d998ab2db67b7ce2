// Chooses the range to quantize a tensor over.

#pragma once

#include "quantizer/calibration/histogram.h"
#include "quantizer/recipe/recipe.h"

namespace octavo {

// For the activation type of `settings`. At 16 bits rounding hardly matters, so least squares
// takes the whole range there, and every estimate gets headroom for data not yet seen.
Range EstimateRange(const Histogram& histogram, const NodeSettings& settings);

}  // namespace octavo
