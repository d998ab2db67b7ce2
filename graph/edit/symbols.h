// Shape arithmetic while importing. A few integers that follow from the open axes alone become
// expressions, as those that follow from nothing become constants.

#pragma once

#include <optional>

#include "graph/ir/graph.h"

namespace octavo {

// Those of a result of shape arithmetic, or of a small constant.
std::optional<Symbols> SymbolsOf(const Graph& graph, TensorId id);

// The values of the node's one output, if it is shape arithmetic.
std::optional<Symbols> FoldSymbols(const Graph& graph, const Node& node);

}  // namespace octavo
