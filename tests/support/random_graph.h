// Seeded float graphs of a few nodes, with forks, broadcasts, attention, recurrence and several
// outputs.

#pragma once

#include "graph/ir/graph.h"

namespace octavo::testing {

Graph RandomGraph(uint32_t seed);
// Its axes are batch, height and width, and any extents are valid. It may have branches.
Graph RandomOpenGraph(uint32_t seed);

// Recipes in TOML, which between them give every kind of quantization.
inline constexpr const char* kRandomGraphRecipes[] = {
    "",
    "extends = 'int16'",
    "extends = 'int4'",
    "extends = 'dynamic'",
    "float_ends = true",
    "row_scales = true",
    "row_scales = true\nweight_bits = 4\nblock_size = 32"};

}  // namespace octavo::testing
