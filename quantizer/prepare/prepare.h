// Stage 1: rewrites a float graph into the equivalent form that quantizes best under a recipe.

#pragma once

#include "graph/passes/passes.h"
#include "quantizer/prepare/recurrent.h"
#include "quantizer/recipe/resolved.h"

namespace octavo {

struct Prepared {
  Graph graph;  // Its tensors have unique names, and later stages add or remove no node.
  ResolvedRecipe recipe;
  std::vector<ForcedExpansion> expansions;
};

// Expands the recurrent nodes that cannot stay fused, simplifies, and resolves the recipe.
Prepared Prepare(Graph graph, const Recipe& recipe, const PassObserver& observer = {});

// Its middle step: freezes what must not change, absorbs trained ranges, and simplifies the rest.
Graph SimplifyFor(Graph graph, const Recipe& recipe, const PassObserver& observer = {});

}  // namespace octavo
