// The lowering of each family that has any, and the steps that they share.
//
// A lowering runs when its node's first input is quantized, and before the family's `check`: it
// can rely on shapes but not on types. It returns the lowered attributes.

#pragma once

#include <span>

#include "quantizer/graph/attributes.h"
#include "runtime/arithmetic.h"
#include "runtime/node.h"

namespace octavo::lowering {

// The nearest Multiplier. Factors too small for any shift become zero; too large, they saturate.
Multiplier ToMultiplier(double factor);

// The value of attribute "multipliers".
Ints ToMultipliers(std::span<const double> factors);

// A tensor's one scale, or an Error.
float ScaleOf(const TensorView& tensor);

// The value of attribute "code_range": the node's "clamp" in the codes of its output.
Ints ToCodeRange(const NodeView& node);

Attributes LowerBinary(const NodeView& node);
Attributes LowerPool(const NodeView& node);
Attributes LowerRequantize(const NodeView& node);
Attributes LowerSoftmax(const NodeView& node);
Attributes LowerWeightedSum(const NodeView& node);

}  // namespace octavo::lowering
