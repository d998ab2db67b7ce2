// Transposed convolution: each input pixel adds its product with the filter to a window of the
// output. Operands and arithmetic are those of a convolution.

#pragma once

#include "runtime/ops/weighted_sum.h"

namespace octavo::ops {

// Filter [outputs, height, width, inputs per group]. "padding" is cropped from the full result;
// at the bottom and right it may be negative, which adds positions that get only the bias.
extern const Family kTransposeConvFamily;
inline constexpr Operator kTransposeConv{"transpose_conv",
                                         &kTransposeConvFamily,
                                         LayerRule(/*weight_axis=*/0),
                                         {.fuses_activation = true}};

// The window is that of the convolution which this one transposes: its `input` is our output's
// extent, and its `output` our input's. For a node that passed CheckNode.
Convolution ReadTransposeConv(const NodeView& node);

}  // namespace octavo::ops
