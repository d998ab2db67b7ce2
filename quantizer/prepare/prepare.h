// Stage 1: rewrites a float graph into the equivalent form that quantizes best under a recipe.

#pragma once

#include "graph/passes/passes.h"
#include "quantizer/prepare/recurrent.h"
#include "quantizer/recipe/resolved.h"

namespace octavo {

struct Prepared {
  Graph graph;  // Its tensors have unique names.
  ResolvedRecipe recipe;
  std::vector<ForcedExpansion> expansions;
};

// Expands the recurrent nodes that cannot stay fused, simplifies, and resolves the recipe.
Prepared Prepare(Graph graph, const Recipe& recipe, const PassObserver& observer = {});

// Whether the prepared graph would have an `attention` node.
bool HasAttention(const Graph& graph, const Recipe& recipe);

}  // namespace octavo
