// What QuantizeLinear and DequantizeLinear do, for every operator that has a scale among its
// inputs.
//
// A conversion with one constant scale becomes one of ours, which FuseQuantizedNodes can remove.
// Any other is spelled out in float. uint16 and the types of 4 bits are held in wider ones, with
// their own values; only their conversions see codes that have been shifted into a type of ours.

#pragma once

#include "formats/onnx/node_reader.h"

namespace octavo::onnx {

struct Scaling {
  TensorId scale;
  TensorId zero;      // May be kNoTensor.
  int axis = 1;       // If there are several scales.
  int32_t block = 0;  // If not 0, so many neighbours along the axis share each scale.
};

// The scale at input `index`, and the zero point at the next.
Scaling ReadScaling(NodeReader& node, size_t index, int axis = 1);

TensorId Dequantize(NodeReader& node, TensorId codes, const Scaling& scaling);

// To the zero point's type, or to `otherwise` if there is none.
TensorId Quantize(NodeReader& node, TensorId x, const Scaling& scaling,
                  const ElementType& otherwise);

// As the file has it.
ElementType DeclaredType(const NodeReader& node, TensorId id);

}  // namespace octavo::onnx
