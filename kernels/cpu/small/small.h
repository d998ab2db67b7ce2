// The back end for microcontrollers: weighted sums of int8 weights, on Cortex-M's DSP instructions
// where there are any. Weights are read where they lie, so they can stay in flash.

#pragma once

#include "runtime/backend.h"

namespace octavo::small {

extern const Backend kBackend;

bool PrepareConvolution(PrepareContext& context);  // Fully connected too.
bool PrepareDepthwise(PrepareContext& context);

}  // namespace octavo::small
