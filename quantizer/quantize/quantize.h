// Quantizes a graph by recipe: simplify, calibrate, plan, wrap each chosen node, and clean up.

#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "quantizer/graph/graph.h"
#include "quantizer/progress.h"
#include "quantizer/recipe/recipe.h"
#include "quantizer/samples.h"

namespace octavo {

// The metadata key under which a model records its recipe, as TOML.
inline constexpr char kRecipeMetadataKey[] = "octavo.recipe";

struct QuantizeOptions {
  // Null is an Error only if the recipe needs a range that nothing else gives.
  const Samples* calibration = nullptr;
  int threads = 1;
  Progress progress = {};
  // Shown the graph, lowered and valid, after each pass.
  std::function<void(std::string_view pass, const Graph& graph)> after_pass = {};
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

}  // namespace octavo
