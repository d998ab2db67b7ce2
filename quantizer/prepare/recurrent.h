// Decides which LSTM and GRU nodes stay fused.

#pragma once

#include "graph/ir/graph.h"
#include "quantizer/recipe/recipe.h"
#include "runtime/ops/recurrent.h"

namespace octavo {

// Whether TensorFlow Lite has the operator, so that it is worth keeping to what it can run.
bool StaysExportable(const ops::Recurrence& shape, const NodeSettings& settings);

// Expands the nodes that the recipe wants expanded, or asks more of than the fused kernels can do;
// the latter get a warning. Gives the recipe with rules that give them the fused form's types.
Recipe ExpandWhereAsked(Graph& graph, const Recipe& recipe, std::vector<std::string>& warnings);

}  // namespace octavo
