// Resizing of images. Lowering works out where each output row and column lies in the input, so
// kernels know nothing of the conventions for that.

#pragma once

#include <cstdint>

#include "runtime/ops/common.h"

namespace octavo::ops {

extern const Family kResizeFamily;
inline constexpr Operator kResizeBilinear{
    "resize_bilinear", &kResizeFamily, {OutputRange::kSameAsInputs}, {.sums = true}};
inline constexpr Operator kResizeNearest{
    "resize_nearest", &kResizeFamily, {OutputRange::kSameAsInputs}};

// [height, width] of the output.
inline constexpr ListAttribute<int32_t> kSize{"size", AttributeRole::kRequired, 2};

// Where output i lies in the input, with r the input's extent over the output's.
enum class Coordinates : uint8_t {
  kAsymmetric,    // i * r
  kAlignCorners,  // i * (input - 1) / (output - 1)
  kHalfPixel,     // (i + 1/2) * r - 1/2
};
inline constexpr Attribute<Coordinates> kCoordinates{"coordinates", AttributeRole::kOptional};
// Output over input, for height and width, where that is not the ratio of their extents.
inline constexpr ListAttribute<float> kZoom{"zoom", AttributeRole::kOptional, 2};

// Which neighbour is the nearest.
enum class Rounding : uint8_t { kDown, kHalfUp, kHalfDown, kUp };
inline constexpr Attribute<Rounding> kRounding{"rounding", AttributeRole::kOptional};

// True puts each output where the formula does. Otherwise positions are TensorFlow Lite's: float32
// products, whose error decides ties, or for int8 and int16 sums of a 10-bit step, which drift.
inline constexpr Attribute<bool> kExactPositions{"exact_positions", AttributeRole::kOptional};

// A ResizePosition for each output row, then for each output column.
inline constexpr ListAttribute<int32_t> kPositions{"positions", AttributeRole::kLowered};

struct ResizePosition {
  static constexpr int kBits = 23;
  static constexpr int32_t kOne = 1 << kBits;
  // Weights of this many bits move a blend of bytes by under an eighth of a step, and keep its
  // sums within 32 bits.
  static constexpr int kByteBits = 10;

  int32_t index;
  int32_t weight;  // Of the next index, below kOne; 0 at the last index and for nearest.

  OCTAVO_SCALAR int32_t next() const { return weight == 0 ? index : index + 1; }
  OCTAVO_SCALAR int64_t Blend(int64_t first, int64_t second) const {
    return first * (kOne - weight) + second * weight;
  }
};

}  // namespace octavo::ops
