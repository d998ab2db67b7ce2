// Figures that describe a model.

#pragma once

#include <cstdint>

#include "graph/ir/graph.h"
#include "runtime/model.h"

namespace octavo {

// The activation type that a node computes in. A conversion counts as its integer side.
DataType ComputeType(const NodeView& node);

int64_t Macs(const Graph& graph);
// The share of the multiply-accumulates that integer nodes compute. 1 if there are none.
double IntegerShare(const Model& model);

int64_t WeightBytes(const Model& model);

}  // namespace octavo
