// What the decomposition needs to run an integer LSTM or GRU on the node's own scales.
//
// Everything is int16. A value that the fused kernel rounds to int8 keeps that scale and that
// range, so the next step multiplies the same numbers.

#pragma once

#include <cmath>
#include <map>
#include <string>

#include "graph/edit/builder.h"
#include "graph/ir/format.h"

namespace octavo {

struct InnerFormat {
  Format stored;
  Range clamp = {-INFINITY, INFINITY};
};

using InnerFormats = std::map<std::string, InnerFormat>;  // By role.

InnerFormats FindInnerFormats(const Graph& graph, const Node& node);

// A copy of the node with int16 data and results, and parameters as the primitive operators take
// them. It is for reading the operands from, and is no valid node.
Node WithInt16Operands(Builder& builder, Node node);

}  // namespace octavo
