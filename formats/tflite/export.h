// Writes TensorFlow Lite's .tflite format.

#pragma once

#include <set>

#include "graph/ir/graph.h"

namespace octavo {

// Integer nodes give the same bits in TensorFlow Lite's reference kernels. Nothing is approximated:
// one Error lists every node that it cannot express, and why.
Bytes ExportTflite(Graph graph);

// The names of those nodes.
std::set<std::string> FindInexpressibleNodes(Graph graph);

}  // namespace octavo
