// What a recipe means for a decoder.

#pragma once

#include "quantizer/recipe/resolved.h"

namespace octavo {

// Tokens differ in size by a hundred times, so int8 layers always have a scale for each row. An
// Error for a recipe that asks for what a decoder cannot have.
Recipe RecipeForDecoder(Recipe recipe);

// Gives 4-bit weights their default blocks, a tied table the settings of its layer, and tables of
// positions 8 bits.
void ResolveForDecoder(const Graph& decoder, ResolvedRecipe& recipe);

// The layer whose weights are the table that `lookup` gathers from, or null.
const Node* FindTiedLayer(const Graph& graph, const Node& lookup);

}  // namespace octavo
