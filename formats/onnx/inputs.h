// Settles the shapes of a model's inputs.

#pragma once

#include <span>

#include "formats/onnx/document.h"
#include "graph/edit/input_shapes.h"

namespace octavo::onnx {

// A given shape also settles its symbols in the other inputs, and an open batch is otherwise 1.
// Anything else that is open is an Error that shows the flags to pass.
void AddInputs(std::span<const Port> ports, std::span<const InputShape> shapes, Graph& graph);

}  // namespace octavo::onnx
