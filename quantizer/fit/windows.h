// The values that a layer multiplies its weights by, for each of its results.

#pragma once

#include "quantizer/fit/products.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo {

// Writes the real values of one output pixel's window, as a column of each group's matrix.
void ReadWindow(const ops::Convolution& shape, const TensorView& tensor, const Bytes& image,
                int32_t pixel, int64_t column, std::vector<Matrix>& groups);

// The geometry of a layer at other extents of the open axes.
ops::Convolution ConvolutionAt(const Graph& graph, const Node& node, const Ints& extents);

}  // namespace octavo
