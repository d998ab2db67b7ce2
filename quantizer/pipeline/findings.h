// Warnings about parts of a recipe that have no effect.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "quantizer/plan/plan.h"

namespace octavo {

// For rules and ignore entries that match nothing. `imported` are the nodes before simplifying.
void WarnOfIdleEntries(const Recipe& recipe, std::span<const Node> imported, const Graph& graph,
                       std::vector<std::string>& warnings);

// For keys that no node of the plan follows. `calibrated` says whether statistics gave the ranges.
void WarnOfIdleKeys(const Recipe& recipe, const Graph& graph, const Plan& plan, bool calibrated,
                    std::vector<std::string>& warnings);

}  // namespace octavo
