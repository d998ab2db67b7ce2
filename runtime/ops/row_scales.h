// Activations with a scale for each row, found at run time.
//
// `quantize` writes such a tensor, and layers read it. It is int8, and a RowScale for each row
// follows its codes in the arena:
//
//   | row 0's codes | row 1's codes | ... | up to 3 bytes | scale, zero point | scale, ...
//
// A row is all that lies behind the first `axis` axes: a token for a fully connected layer, and an
// image for a convolution. So no sample's result depends on another's.

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "runtime/ops/common.h"

namespace octavo::ops {

// Adding it to a float of under 2^22 leaves the nearest integer in the low bits, halves to even.
inline constexpr float kRoundingBias = 0x1.8p23F;

// The extremes of some floats and zero. It compares bits, so the order of the values does not
// matter, even if one is a NaN: floats above zero sort as signed words, and those below it as
// unsigned ones.
struct Extremes {
  int32_t highest = 0;
  uint32_t lowest = 0x80000000;

  OCTAVO_HOST_DEVICE void Add(float value) {
    highest = std::max(highest, BitCast<int32_t>(value));
    lowest = std::max(lowest, BitCast<uint32_t>(value));
  }
  OCTAVO_SCALAR bool are_finite() const { return highest < 0x7F800000 && lowest < 0xFF800000; }
};

// real = scale * (code - zero_point)
struct RowScale {
  float scale;
  int32_t zero_point;

  // A model's caller may store anything there.
  constexpr int32_t zero_code() const { return static_cast<int8_t>(zero_point); }
};

// The codes that span a row's extremes and hold zero exactly. A row with an infinity or a NaN has
// the scale NaN and codes of zero, so all that is computed from it is NaN.
struct RowQuantizer {
  OCTAVO_HOST_DEVICE explicit RowQuantizer(Extremes extremes) : is_finite(extremes.are_finite()) {
    if (!is_finite) return;
    constexpr float kPerStep = 1.0F / 255;
    const auto low = BitCast<float>(extremes.lowest);
    row.scale = std::max(BitCast<float>(extremes.highest) * kPerStep - low * kPerStep, 1e-30F);
    inverse = 1 / row.scale;
    biased_zero = kRoundingBias - low * inverse - 128;
    row.zero_point = Unbiased(biased_zero);
  }

  OCTAVO_HOST_DEVICE int8_t operator()(float value) const {
    if (!is_finite) return 0;
    return static_cast<int8_t>(Clamp<int32_t>(Unclamped(value), -128, 127));
  }
  // For a value of the row, which is finite.
  OCTAVO_HOST_DEVICE int32_t Unclamped(float value) const {
    return Unbiased(std::fma(value, inverse, biased_zero));
  }

  static OCTAVO_HOST_DEVICE int32_t Unbiased(float biased) {
    return BitCast<int32_t>(biased) - BitCast<int32_t>(float{kRoundingBias});
  }

  bool is_finite;
  RowScale row = {NAN, 0};
  float inverse = 0;
  float biased_zero = 0;
};

// A layer's result from its sum of (code - zero point) * weight, before any clamp.
OCTAVO_HOST_DEVICE float ScaleRowSum(float sum, float row_scale, float weight_scale, float bias) {
  return std::fma(sum, row_scale * weight_scale, bias);
}

// Of a tensor with a scale for each row.
struct RowLayout {
  RowLayout() = default;
  explicit RowLayout(const TensorView& tensor)
      : rows(static_cast<int32_t>(tensor.shape.elements(0, tensor.quantization.axis))),
        length(tensor.elements() / rows),
        scales_offset(tensor.bytes() - sizeof(RowScale) * rows) {}

  const RowScale* ScalesOf(const void* codes) const {
    return reinterpret_cast<const RowScale*>(static_cast<const std::byte*>(codes) + scales_offset);
  }
  RowScale* ScalesOf(void* codes) const {
    return reinterpret_cast<RowScale*>(static_cast<std::byte*>(codes) + scales_offset);
  }

  int32_t rows = 0;
  int32_t length = 0;
  size_t scales_offset = 0;
};
static_assert(sizeof(RowScale) == kRowScaleBytes);

}  // namespace octavo::ops
