// Tells a batch from any other open axis, such as time, by what the model computes.

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/edit/input_shapes.h"
#include "graph/ir/graph.h"

namespace octavo {

// Nothing if two samples joined along the graph's `batch_axes` give what they give apart, or if the
// model takes no other extent. Otherwise the reason, as a clause. `import` gives the model at other
// shapes.
std::optional<std::string> FindMixing(const Graph& graph,
                                      const std::function<Graph(std::vector<InputShape>)>& import);

// For a graph in which those axes could not stay open.
[[noreturn]] void ThrowNotABatch(const Graph& graph, const std::string& mixer);

}  // namespace octavo
