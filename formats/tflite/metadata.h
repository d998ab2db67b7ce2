// A .tflite file's metadata: Octavo's own notes, and TensorFlow Lite's description of the inputs
// and outputs, with the files that it names. The description is kept whole in the graph's notes.

#pragma once

#include <map>
#include <string>

#include "formats/tflite/tensor_reader.h"

namespace octavo::tflite {

// Whether the graph has those of the file's first subgraph, which the description is of.
struct Described {
  bool inputs;
  bool outputs;
};

// The graph's tensors have their final names by now. No runtime needs the description, so one that
// is damaged is left out.
void ReadMetadata(const Source& source, Described described, Graph& graph);

struct ExportedMetadata {
  std::map<std::string, std::string> entries;
  std::string archive;  // To follow the model.
};

// Without the description, if the graph no longer has the inputs and outputs that it describes.
ExportedMetadata MetadataToExport(const Graph& graph);

}  // namespace octavo::tflite
