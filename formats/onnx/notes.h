// The metadata of an .onnx file. A source's own entries pass through to an export, since its
// application may read them. Octavo adds notes, so that it reads its exports back whole.
//
// An integer input or output has its scale and zero point under "octavo.quantization/NAME".
//
// ONNX has no state. Each is exported as an input with a default and an output, and a note with the
// key "octavo.state:OUTPUT" names the input.

#pragma once

#include <map>
#include <string>

#include "graph/ir/graph.h"

namespace octavo::onnx {

struct StoredGraph;
using Notes = std::map<std::string, std::string>;

// The last `states` inputs and outputs of the graph stand for state.
Notes WriteNotes(const Graph& graph, size_t states);

// Before the nodes are imported: takes the notes' metadata, and moves each state from the
// initializers to the end of the graph's inputs, where nodes find it by name.
void ReadNotes(const Notes& notes, StoredGraph& stored, Graph& graph);

// Afterwards: takes the states out of the inputs, and assigns them their outputs.
void CloseStates(const Notes& notes, const StoredGraph& stored, Graph& graph);

// After the passes: each input that a note calls quantized takes the scale with which the graph
// reads it, so that real samples are quantized for it and not merely rounded.
void RestoreInputScales(const Notes& notes, Graph& graph);

}  // namespace octavo::onnx
