// Masks: huge negative numbers on their way into a softmax or a maximum. Ranges that held them
// would leave no steps for the scores. Any number far enough below the scores gives the same
// result, so their ranges end there, and quantizing clamps them.

#pragma once

#include "quantizer/calibration/calibrate.h"

namespace octavo {

// For each tensor that holds such numbers. The scores' own ranges come from `statistics`, or if
// that is null from `fallback`.
std::map<TensorId, Range> ClampMasks(const Graph& graph, const Statistics* statistics,
                                     const std::optional<Range>& fallback);

}  // namespace octavo
