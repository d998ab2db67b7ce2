// Conversions that keep real values and change how they are stored.

#pragma once

#include "runtime/arithmetic.h"
#include "runtime/operator.h"

namespace octavo::ops {

// float32 to codes, by QuantizeValue.
extern const Family kQuantizeFamily;
extern const Operator kQuantize;
// One of Ties; away from zero when absent.
inline constexpr AttributeSpec kTies{"ties", AttributeType::kInts, 1, AttributeRole::kOptional};
inline Ties ReadTies(const NodeView& node) { return static_cast<Ties>(node.integer(kTies.name)); }

// Codes to codes: to_code(rescale(x - zx)), with a fused activation. Either side may be int32.
extern const Family kRequantizeFamily;
extern const Operator kRequantize;

// Codes to float32, by DequantizeValue. The input may have a scale per channel, or be float16.
extern const Family kDequantizeFamily;
extern const Operator kDequantize;

// Stored numbers to another type, whatever their scales. A float is cut toward zero and
// saturates, an integer wraps around, and anything but zero is true.
extern const Family kCastFamily;
extern const Operator kCast;

}  // namespace octavo::ops
