// Conversions that keep real values and change how they are stored.

#pragma once

#include <type_traits>

#include "runtime/arithmetic.h"
#include "runtime/operator.h"

namespace octavo::ops {

// float32 to codes, by QuantizeValue, or with a scale for each row by RowQuantizer.
extern const Family kQuantizeFamily;
inline constexpr Operator kQuantize{
    "quantize", &kQuantizeFamily, {}, {.elementwise = true, .converts = true}};
inline constexpr Attribute<Ties> kTies{"ties", AttributeRole::kOptional};

// Codes to codes: to_code(rescale(x - zx)), with a fused activation. Either side may be int32.
extern const Family kRequantizeFamily;
inline constexpr Operator kRequantize{
    "requantize", &kRequantizeFamily, {}, {.elementwise = true, .converts = true}};

// Codes to float32, by DequantizeValue. The input may have a scale per channel or block, or be
// float16.
extern const Family kDequantizeFamily;
inline constexpr Operator kDequantize{
    "dequantize", &kDequantizeFamily, {}, {.elementwise = true, .converts = true}};

// Stored numbers to another type, whatever their scales. A float is cut toward zero and
// saturates, an integer wraps around, and anything but zero is true.
extern const Family kCastFamily;
inline constexpr Operator kCast{"cast", &kCastFamily, {}, {.elementwise = true}};

// `logical` says that either side is bool.
template <typename Out, typename In>
OCTAVO_SCALAR Out CastValue(In value, bool logical) {
  if (logical) return static_cast<Out>(value != 0);
  if constexpr (std::is_floating_point_v<In> && std::is_integral_v<Out>) {
    return SaturatingCast<Out>(value);
  } else {
    return static_cast<Out>(value);
  }
}

}  // namespace octavo::ops
