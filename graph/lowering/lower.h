// Lowering: derives each integer node's multipliers, code ranges and tables from the real scales.
//
// This is the only place that does, for import, quantization and resizing alike, and the results
// are stored in the file. So TensorFlow Lite's rounding rules have one home, and no device's maths
// library can change a bit.

#pragma once

#include "graph/ir/graph.h"

namespace octavo {

// Replaces the node's lowered attributes. Its shapes must have been inferred.
void Lower(const Graph& graph, Node& node);
void Lower(Graph& graph);

}  // namespace octavo
