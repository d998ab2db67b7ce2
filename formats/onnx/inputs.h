// The inputs of an ONNX graph, whose shapes may be open.

#pragma once

#include "formats/onnx/document.h"
#include "graph/edit/import_options.h"

namespace octavo::onnx {

// Adds them to an empty graph.
void AddInputs(std::span<const Port> ports, const ImportOptions& options, Graph& graph);

}  // namespace octavo::onnx
