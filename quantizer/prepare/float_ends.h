// Key "float_ends": where an input or output is float anyway, the cheap nodes between it and the
// nearest layer gain nothing from integers, and would only lose precision.

#pragma once

#include "quantizer/recipe/resolved.h"

namespace octavo {

// Leaves out nodes whose type a rule or training has set.
void ChooseFloatEnds(const Graph& graph, ResolvedRecipe& recipe);

}  // namespace octavo
