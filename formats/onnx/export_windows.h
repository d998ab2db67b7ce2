// The padding of convolutions and pools, which in ONNX is an attribute and cannot be computed.

#pragma once

#include "graph/edit/builder.h"

namespace octavo::onnx_export {

// Both are for a convolution or a pool.

// [top, bottom, left, right], at all extents.
Dims PaddingOf(const Graph& graph, const Node& node);

// Appends the node with a `pad` before it, if its padding follows an open axis in a way that ONNX's
// `auto_pad` does not.
bool SpellOpenPadding(Builder& builder, Node& node);

}  // namespace octavo::onnx_export
