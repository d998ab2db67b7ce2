// Rounds each layer again, in order, against what the quantized layers before it really give.

#pragma once

#include "quantizer/calibration/calibrate.h"
#include "quantizer/rewrite/rewrite.h"

namespace octavo {

// Applies each layer's "compensated_rounding" and "bias_correction". `wrapped` came from `source`
// and `plan`, and may have been through passes since. A graph whose own state feeds back is left as
// it is.
void FitLayers(const Graph& source, const Plan& plan, const Calibration& calibration,
               Rewritten& rewritten);

}  // namespace octavo
