// Reads ONNX models. docs/onnx.md lists what is supported.

#pragma once

#include <span>

#include "formats/onnx/document.h"
#include "graph/edit/import_options.h"

namespace octavo {

// The format has no identifier, but writers put its version, field 1, first.
inline bool IsOnnxFile(std::span<const std::byte> bytes) {
  return !bytes.empty() && bytes[0] == std::byte{0x08};
}

// The graph is lowered and valid, channels-last inside, and computes on integers where the model
// is quantized.
Graph ImportOnnx(onnx::Document document, const ImportOptions& options);

}  // namespace octavo
