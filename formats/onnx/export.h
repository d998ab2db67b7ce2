// Writes ONNX models. docs/onnx-export.md describes their form.

#pragma once

#include <span>

#include "graph/ir/graph.h"

namespace octavo {

// Integer nodes become float operators between DequantizeLinear and QuantizeLinear, with the same
// scales and weights. One Error lists every node that ONNX cannot express, and why.
Bytes ExportOnnx(Graph graph);

// Whether the file names Octavo as its producer.
bool IsExportedOnnx(std::span<const std::byte> bytes);

}  // namespace octavo
