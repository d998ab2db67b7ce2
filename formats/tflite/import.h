// Reads TensorFlow Lite's .tflite format.

#pragma once

#include <cstddef>
#include <span>

#include "graph/edit/import_options.h"
#include "graph/ir/graph.h"
#include "hosted/aligned_buffer.h"

namespace octavo {

// Whether the bytes carry the format's identifier.
bool IsTfliteFile(std::span<const std::byte> bytes);

// Whether they are a whole file of that format, which Octavo wrote.
bool IsExportedTflite(std::span<const std::byte> bytes);

// Returns a lowered, valid graph, or throws an Error. Its large constants stay in `file`.
Graph ImportTflite(AlignedBuffer file, const ImportOptions& options = {});

}  // namespace octavo
