// Resizing of images. Lowering works out where each output row and column lies in the input, so
// kernels know nothing of the conventions for that.

#pragma once

#include <cstdint>

#include "runtime/ops/common.h"

namespace octavo::ops {

extern const Family kResizeFamily;
extern const Operator kResizeBilinear;
extern const Operator kResizeNearest;

// [height, width] of the output.
inline constexpr AttributeSpec kSize{"size", AttributeType::kInts, 2, AttributeRole::kRequired};

// Where output i lies in the input, with r the input's extent over the output's.
enum class Coordinates : uint8_t {
  kAsymmetric,    // i * r
  kAlignCorners,  // i * (input - 1) / (output - 1)
  kHalfPixel,     // (i + 1/2) * r - 1/2
};
inline constexpr AttributeSpec kCoordinates{"coordinates", AttributeType::kInts, 1,
                                            AttributeRole::kOptional};
// Output over input, for height and width, where that is not the ratio of their extents.
inline constexpr AttributeSpec kZoom{"zoom", AttributeType::kFloats, 2, AttributeRole::kOptional};

// Which neighbour is the nearest.
enum class Rounding : uint8_t { kDown, kHalfUp, kHalfDown, kUp };
inline constexpr AttributeSpec kRounding{"rounding", AttributeType::kInts, 1,
                                         AttributeRole::kOptional};

// 1 puts each output where the formula does. Otherwise positions are TensorFlow Lite's: float32
// products, whose error decides ties, or for int8 and int16 sums of a 10-bit step, which drift.
inline constexpr AttributeSpec kExactPositions{"exact_positions", AttributeType::kInts, 1,
                                               AttributeRole::kOptional};

// A ResizePosition for each output row, then for each output column.
inline constexpr AttributeSpec kPositions{"positions", AttributeType::kInts,
                                          AttributeSpec::kAnyCount, AttributeRole::kLowered};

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
