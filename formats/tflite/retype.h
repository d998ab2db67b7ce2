// Moves a whole graph off the types that TensorFlow Lite Micro can hardly compute with. Its inputs
// and outputs stay as they are.

#pragma once

#include "graph/ir/graph.h"

namespace octavo::tflite {

bool IsUnsigned(const Graph& graph, TensorId id);  // Quantized, in uint8.

// Those become int8, for the same real values.
void UseSignedCodes(Graph& graph);

// ONNX's indices are int64. If every such tensor is inside the model and provably small, they all
// become int32, and this gives true.
bool NarrowIndices(Graph& graph);

}  // namespace octavo::tflite
