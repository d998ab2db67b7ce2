// For a runtime that does not round as ONNX does anyway. The passes of import are in passes.h.

#pragma once

#include <vector>

#include "graph/ir/graph.h"

namespace octavo::passes {

// Import leaves a node of a quantized ONNX model in float, as a softmax or a pool, if its integer
// kernel can be a step off. This makes those integer too, and gives them as they were.
std::vector<Node> FuseInexactNodes(Graph& graph);

}  // namespace octavo::passes
