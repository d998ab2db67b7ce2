// Rearranges constants without rounding them again.

#pragma once

#include <functional>

#include "graph/ir/graph.h"

namespace octavo::onnx_export {

// Each element of a constant of up to 32 bits: its code, or the bits of a float.
Ints Unpack(const Tensor& constant);
ConstantData Pack(DataType type, const Ints& words);

// The constant under another shape, with its scales along `axis`. `source` is given each position
// in turn, and gives the index of the element that goes there, or -1 for the word 0.
Tensor Rearrange(Tensor constant, const Shape& shape, int axis,
                 const std::function<int64_t(const Ints& position)>& source);

Tensor Transpose(const Tensor& constant, const Ints& permutation);

}  // namespace octavo::onnx_export
