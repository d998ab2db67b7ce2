// Squares span twice as many bits as the values that they come from. Where many would round to
// zero, as in a power spectrum, all that is quiet is lost, though the error's power looks small.

#pragma once

#include <set>

#include "quantizer/plan/ranges.h"

namespace octavo {

// The nodes that need the next wider type for that reason: those that make such squares, add them
// up, move them, and take their root or logarithm. A rule that names a node's type is respected.
std::set<const Node*> FindUnderflowingSquares(const Graph& graph, const ResolvedRecipe& recipe,
                                              TensorRanges& ranges);

}  // namespace octavo
