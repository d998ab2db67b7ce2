// Finds the values whose range follows an open axis, as that of a sum or a softmax over time does.
//
// No calibration can bound those: a longer input would saturate or flush them without a word.

#pragma once

#include <set>

#include "graph/ir/graph.h"

namespace octavo {

// The nodes that read or write such a value.
std::set<const Node*> FindUnboundedNodes(const Graph& graph);

}  // namespace octavo
