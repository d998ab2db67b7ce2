// Rewrites a float graph into the equivalent form that quantizes best under a recipe.

#pragma once

#include "graph/passes/passes.h"
#include "quantizer/recipe/recipe.h"

namespace octavo {

// Freezes what must not change, absorbs trained ranges, and simplifies. Names end up unique.
void PrepareForQuantization(Graph& graph, const Recipe& recipe, const PassObserver& observer = {});

}  // namespace octavo
