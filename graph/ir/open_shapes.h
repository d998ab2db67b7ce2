// The shapes of a node's outputs as expressions.
//
// An operator's own `infer` stays the definition. These only say how its result follows the open
// axes, and an interpreter checks them against it whenever the extents change.

#pragma once

#include "graph/ir/graph.h"

namespace octavo {

bool HasOpenOperand(const Graph& graph, const Node& node);

// For a node that `infer` has passed. An Error of kind kOpenShape if it needs fixed shapes.
Dims InferDims(const Graph& graph, const Node& node, int output);

// What the shapes broadcast to, given that they do.
Dims Broadcast(const Dims& left, const Dims& right);

// How many positions a begin, an end and a step pick from an axis.
Dim SliceCount(const Dim& extent, const Dim& begin, const Dim& end, int32_t step);

// The padding of both sides together, for windows of that span to give ceil(extent / stride).
Dim SamePadding(const Dim& extent, int64_t span, int32_t stride);

}  // namespace octavo
