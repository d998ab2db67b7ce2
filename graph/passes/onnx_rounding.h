// Holds integer nodes to ONNX's definition of a quantized operator: the real result, rounded once.

#pragma once

#include "graph/ir/graph.h"

namespace octavo::passes {

// Whether the operator has an integer kernel that can do so. `node` reads
// codes, and `output` holds the codes that it is to give.
bool CanRoundOnce(const Graph& graph, const Node& node, TensorId output);

// Sets the attribute "round_once" where it matters. The node must be lowered afterwards.
void RoundOnce(Node& node);

// For a lowered node. ONNX takes halves to even and no rescale does, which shows only where the
// scales make them common, as powers of two do. Only elementwise nodes are examined.
bool MisroundsHalves(const NodeView& node);

}  // namespace octavo::passes
