// Decides which LSTM and GRU nodes stay fused.

#pragma once

#include "graph/ir/graph.h"
#include "quantizer/recipe/recipe.h"
#include "runtime/ops/recurrent.h"

namespace octavo {

// Whether TensorFlow Lite has the operator, so that it is worth keeping to what it can run.
bool StaysExportable(const ops::Recurrence& shape, const NodeSettings& settings);

// A node that was to stay fused, but whose inner tensor the recipe asks more of than a range.
struct ForcedExpansion {
  std::string node;  // As Describe gives it.
  std::string role;
};

struct Expanded {
  Graph graph;
  Recipe recipe;  // With rules that give the expanded nodes the types of the fused form.
  std::vector<ForcedExpansion> forced;
};

Expanded ExpandWhereAsked(Graph graph, const Recipe& recipe);

}  // namespace octavo
