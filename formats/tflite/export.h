// Writes TensorFlow Lite's .tflite format.

#pragma once

#include <set>

#include "formats/tflite/runtime.h"
#include "graph/ir/graph.h"

namespace octavo {

// Integer nodes give the same bits in TensorFlow Lite's reference kernels, except those that
// SpellOut must replace first. One Error lists every node that is still left, and why.
Bytes ExportTflite(Graph graph, TfliteRuntime runtime = TfliteRuntime::kLite);

// The names of those nodes, and of the integer ones that it could write only in float.
std::set<std::string> FindInexpressibleNodes(Graph graph,
                                             TfliteRuntime runtime = TfliteRuntime::kLite);

// Empty unless the export of this graph may give other bits than the graph.
std::string WarnOfSpelledNodes(Graph graph, TfliteRuntime runtime);

}  // namespace octavo
