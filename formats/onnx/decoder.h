// Reads a causal language model as a decoder with a cache, however it was exported.

#pragma once

#include <optional>

#include "formats/onnx/document.h"
#include "graph/edit/import_options.h"

namespace octavo::onnx {

// Nothing if the model is no decoder, which is an Error if the options ask for a context. The
// document is used up and reset, unless its inputs and outputs already rule a decoder out.
std::optional<Graph> ImportDecoder(std::optional<Document>& document, const ImportOptions& options);

}  // namespace octavo::onnx
