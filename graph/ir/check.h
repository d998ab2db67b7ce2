// Applies the operator definitions to a graph. Each function throws an Error that names the node.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/ir/graph.h"

namespace octavo {

// Importers refuse a file that goes past these.
inline constexpr int kMaxNodes = 1'000'000;
inline constexpr int kMaxNesting = 16;  // Of subgraphs.

// One Error that lists every unsupported operator of a file, given how many nodes each has.
void ThrowIfAnyUnsupported(const std::map<std::string, int>& node_counts);

// "'conv_3' and 2 more"
std::string FirstOf(const std::vector<std::string>& names);
// The nodes that an exporter refuses, given their names for each reason.
std::string ListByReason(const std::map<std::string, std::vector<std::string>>& refused);

// Checks the node's inputs and attributes, and sets the shapes of its outputs.
void InferShapes(Graph& graph, const Node& node);

// Brings the expressions of all shapes up to date, after edits that set only the present ones.
void InferOpenShapes(Graph& graph);

// Checks all that the loader will, but for the memory plan. The graph must have been lowered.
void Validate(const Graph& graph);

// Throws if the tensor is not valid on its own. The message calls it by `role` and its name.
void ValidateTensor(const TensorView& tensor, const char* role);

}  // namespace octavo
