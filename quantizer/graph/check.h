// Applies the operator definitions to a graph. Each function throws an Error that names the node.

#pragma once

#include "quantizer/graph/graph.h"

namespace octavo {

// Checks the node's inputs and attributes, and sets the shapes of its outputs.
void InferShapes(Graph& graph, const Node& node);

// Checks all that the loader will, but for the memory plan. The graph must have been lowered.
void Validate(const Graph& graph);

}  // namespace octavo
