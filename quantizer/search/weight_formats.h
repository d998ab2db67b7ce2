// Key "extra_bits": gives each matrix of a 4-bit decoder its size of block, or 8 bits, by the KL
// divergence that this saves for each byte.
//
// To second order, the divergence is half the square of a layer's error times the gradient of a
// random sum of the scores, whose covariance is the softmax's Fisher matrix. So one backward pass
// over a few hundred tokens measures all layers.

#pragma once

#include "quantizer/calibration/stage.h"

namespace octavo {

// Changes the settings in `calibrated.recipe`. Without samples or extra bits it does nothing.
void ChooseWeightFormats(Calibrated& calibrated, double extra_bits);

}  // namespace octavo
