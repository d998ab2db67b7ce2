// The sliding window of convolutions and pools, over images laid out [batch, height, width,
// channels].

#pragma once

#include <cstdint>

#include "runtime/operator.h"

namespace octavo::ops {

// [height, width]; 1 when absent.
inline constexpr ListAttribute<int32_t> kStrides{"strides", AttributeRole::kOptional, 2};
inline constexpr ListAttribute<int32_t> kDilations{"dilations", AttributeRole::kOptional, 2};
// [top, bottom, left, right]; 0 when absent.
inline constexpr ListAttribute<int32_t> kPadding{"padding", AttributeRole::kOptional, 4};
// True in place of "padding": pad so that the output is ceil(input / stride), the smaller half
// first. It is kept as a rule so that the model still holds at another input size.
inline constexpr Attribute<bool> kSamePadding{"same_padding", AttributeRole::kOptional};

// One spatial axis. The padded extent, and so every position in it, fits an int32_t.
struct WindowAxis {
  int32_t input = 1;
  int32_t output = 1;
  int32_t taps = 1;
  int32_t stride = 1;
  int32_t dilation = 1;
  int32_t padding = 0;  // Before the first input.

  // The input position that a tap reads; in the padding if it is not Inside.
  constexpr int32_t Position(int32_t at, int32_t tap) const {
    return at * stride + tap * dilation - padding;
  }
  constexpr bool Inside(int32_t position) const { return position >= 0 && position < input; }
  // The number of positions from a window's first tap to its last.
  constexpr int32_t span() const { return (taps - 1) * dilation + 1; }
  // Each output reads the input at its own position, and no other.
  constexpr bool is_identity() const {
    return taps == 1 && stride == 1 && padding == 0 && output == input;
  }
};

struct Window {
  WindowAxis rows;
  WindowAxis columns;
};

// Reads and checks the four attributes above, for an input of rank 4.
Status ReadWindow(const NodeView& node, const Shape& input, int32_t row_taps, int32_t column_taps,
                  Window& window);

}  // namespace octavo::ops
