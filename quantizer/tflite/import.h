// Reads TensorFlow Lite's .tflite format.

#pragma once

#include <cstddef>
#include <span>

#include "kernels/cpu/aligned_buffer.h"
#include "quantizer/graph/graph.h"
#include "quantizer/graph/input_shapes.h"

namespace octavo {

// Whether the bytes carry the format's identifier.
bool IsTfliteFile(std::span<const std::byte> bytes);

// Returns a lowered, valid graph, or throws an Error. Its large constants stay in `file`.
Graph ImportTflite(AlignedBuffer file, std::span<const InputShape> shapes = {});

}  // namespace octavo
