// Replaces the integer nodes that a TensorFlow Lite runtime has no kernel for, by nodes that it
// has.
//
// The result is an ordinary graph, so it can be run and verified before it is written, and its
// export has its very bits. They may differ from those of the first graph by rounding.

#pragma once

#include <string>
#include <vector>

#include "formats/tflite/runtime.h"
#include "graph/ir/graph.h"

namespace octavo {

struct SpelledNode {
  std::string name;
  std::string op;
  bool in_float = false;  // It, or a part of it, now runs between a dequantize and a quantize.
};

// Gives the nodes that it replaced. Those that it has no remedy for stay.
std::vector<SpelledNode> SpellOut(Graph& graph, TfliteRuntime runtime);

}  // namespace octavo
