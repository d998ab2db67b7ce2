// Quantizes a graph by recipe: simplify, calibrate, plan, wrap each chosen node, and clean up.

#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/passes/passes.h"
#include "quantizer/calibration/calibrate.h"
#include "quantizer/recipe/recipe.h"

namespace octavo {

struct QuantizeOptions {
  // To have no samples is an Error only if the recipe needs a range that nothing else gives.
  Calibration calibration = {};
  // From GatherStatistics on this graph. They then give the ranges, and samples serve only to fit
  // the layers.
  const Statistics* statistics = nullptr;
  PassObserver after_pass = {};
};

// A node of the result that still computes in float.
struct FloatNode {
  std::string name;
  std::string op;
  std::string reason;  // "it is on the ignore list"
};

struct QuantizeResult {
  Graph graph;  // Lowered and valid: ready for Compile.
  std::vector<FloatNode> float_nodes;
  std::vector<std::string> warnings;
};

// `graph` is lowered and valid, as ReadGraph returns it. Throws an Error.
QuantizeResult Quantize(Graph graph, const Recipe& recipe, const QuantizeOptions& options = {});

// What Quantize would find in the samples, for a later run with the same graph and recipe.
Statistics GatherStatistics(Graph graph, const Recipe& recipe, const Calibration& calibration,
                            std::vector<std::string>& warnings);

}  // namespace octavo
