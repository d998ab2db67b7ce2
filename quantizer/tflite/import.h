// Reads TensorFlow Lite's .tflite format.

#pragma once

#include <cstddef>
#include <span>

#include "kernels/cpu/aligned_buffer.h"
#include "quantizer/graph/graph.h"
#include "quantizer/graph/import_options.h"

namespace octavo {

// Whether the bytes carry the format's identifier.
bool IsTfliteFile(std::span<const std::byte> bytes);

// Whether they are a whole file of that format, which Octavo wrote.
bool IsExportedTflite(std::span<const std::byte> bytes);

// Returns a lowered, valid graph, or throws an Error. Its large constants stay in `file`.
Graph ImportTflite(AlignedBuffer file, const ImportOptions& options = {});

}  // namespace octavo
