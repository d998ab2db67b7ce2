// The lowered attributes that depend on extents. The converter stores them, and an interpreter for
// open shapes derives them again. Each step is exact or one IEEE operation, so both get the same.

#pragma once

#include "runtime/arithmetic.h"
#include "runtime/node.h"
#include "runtime/status.h"

namespace octavo::lowering {

// The nearest. One too small becomes zero, and one too large saturates.
Multiplier ToMultiplier(double factor);

// Of a quantized `mean`, with the division by its count.
Multiplier MeanMultiplier(const NodeView& node);

// The "positions" of a resize, which are two integers for each output row and column.
Status WriteResizePositions(const NodeView& node, int32_t* positions);

}  // namespace octavo::lowering
