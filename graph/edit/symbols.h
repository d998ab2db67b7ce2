// Shape arithmetic while importing. A few integers that follow from the open axes alone become
// expressions, as those that follow from nothing become constants.

#pragma once

#include <optional>

#include "graph/ir/graph.h"

namespace octavo {

// Those of a result of shape arithmetic, or of a small constant.
std::optional<Symbols> SymbolsOf(const Graph& graph, TensorId id);

// The values of the node's one output, if it is shape arithmetic.
std::optional<Symbols> FoldSymbols(Graph& graph, const Node& node);

// Clears the graph's `floored`, once its dead nodes are gone. Returns nothing if its windows refuse
// all extents at which one of those quotients is negative. Otherwise the graph is wrong at such
// extents, and must be imported again with the result: those that hold, or the second time none.
[[nodiscard]] std::optional<FlooredQuotients> SettleQuotients(Graph& graph);

}  // namespace octavo
