// Undoes the activations' half of ONNX Runtime's quantize_dynamic.
//
// It writes each layer as
//
//   codes, scale, zero = DynamicQuantizeLinear(x)
//   y = Cast(MatMulInteger(codes, weights, zero, weights' zero)) * (scale * weights' scale)
//
// or likewise with ConvInteger. That becomes the float operator on x and the dequantized weights,
// which keep their codes. A recipe can then choose how x is quantized.

#pragma once

#include "formats/onnx/document.h"

namespace octavo::onnx {

// Those operators stay wherever they are used in another way, and are then translated one by one.
void RestoreDynamicLayers(StoredGraph& graph);

}  // namespace octavo::onnx
