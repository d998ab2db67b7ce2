// Conversions that keep real values and change how they are stored.

#pragma once

#include "runtime/operator.h"

namespace octavo::ops {

// float32 to codes, by QuantizeValue.
extern const Family kQuantizeFamily;
extern const Operator kQuantize;

// Codes to codes: finish(rescale(x - zx)), with a fused activation. Either side may be int32.
extern const Family kRequantizeFamily;
extern const Operator kRequantize;

// Codes to float32, by DequantizeValue. The input may have a scale per channel.
extern const Family kDequantizeFamily;
extern const Operator kDequantize;

}  // namespace octavo::ops
