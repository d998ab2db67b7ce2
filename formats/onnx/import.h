// Reads ONNX models. docs/onnx.md lists what is supported.

#pragma once

#include <filesystem>
#include <span>

#include "graph/edit/import_options.h"
#include "hosted/aligned_buffer.h"

namespace octavo {

// The format has no identifier, but writers put its version, field 1, first.
inline bool IsOnnxFile(std::span<const std::byte> bytes) {
  return !bytes.empty() && bytes[0] == std::byte{0x08};
}

// The graph is lowered and valid, channels-last inside, and computes on integers where the model
// is quantized. `folder` is the model's, which holds any external data.
Graph ImportOnnx(AlignedBuffer file, const std::optional<std::filesystem::path>& folder,
                 const ImportOptions& options);

}  // namespace octavo
