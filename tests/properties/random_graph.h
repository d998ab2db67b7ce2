// Seeded float graphs of a few nodes, with branches, broadcasts and several outputs.

#pragma once

#include "graph/ir/graph.h"

namespace octavo::testing {

Graph RandomGraph(uint32_t seed);
// Its axes are batch, height and width, and any extents are valid.
Graph RandomOpenGraph(uint32_t seed);

}  // namespace octavo::testing
