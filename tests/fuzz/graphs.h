// Valid graphs to start from, and changes that keep them valid, so that kernels get to run.

#pragma once

#include <optional>
#include <vector>

#include "graph/ir/graph.h"
#include "tests/fuzz/fuzz.h"

namespace octavo::fuzz {

// Small float networks, which between them meet most passes.
std::vector<Graph> SeedNetworks();

// Those, also quantized by several recipes, and a few cases of each kernel family.
std::vector<Graph> SeedGraphs();

// Changes attributes, shapes, types, scales, values or wiring, or appends the donor. Shapes and
// lowered attributes follow. Empty if a few tries gave nothing valid.
std::optional<Graph> MutateGraph(const Graph& graph, const Graph& donor, Random& random);

}  // namespace octavo::fuzz
