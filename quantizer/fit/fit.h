// Stage 5: rounds each layer again, in order, against what the quantized layers before it really
// give.

#pragma once

#include "quantizer/calibration/calibrate.h"
#include "quantizer/rewrite/rewrite.h"

namespace octavo {

// Applies each layer's "compensated_rounding" and "bias_correction" to the rewritten graph. Without
// samples, or if the graph's own state feeds back, that is returned as it is.
Graph FitLayers(const Calibrated& calibrated, const Plan& plan, const Rewritten& rewritten,
                const PassObserver& observer);

}  // namespace octavo
