// Gives an integer layer the operands that TensorFlow Lite's kernels take. Its sums stay exactly
// what they were.

#pragma once

#include "formats/tflite/runtime.h"
#include "graph/edit/editor.h"

namespace octavo::tflite {

// A layer with integer data and results, and constant weights of up to 8 bits.
bool IsIntegerLayer(const Graph& graph, const Node& node);

// Appends nodes that write the layer's result.
void AppendPlainLayer(Editor& editor, Builder& builder, const Node& node, TfliteRuntime runtime);

}  // namespace octavo::tflite
