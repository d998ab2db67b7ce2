// Tells a batch from any other open axis, such as time, by what the model computes.

#pragma once

#include <functional>
#include <vector>

#include "graph/edit/input_shapes.h"
#include "graph/ir/graph.h"

namespace octavo {

// An Error unless two samples joined along the graph's `batch_axes` give what they give apart.
// `import` reads the same model at other shapes. A model that takes no other extent passes.
void CheckBatchAxes(const Graph& graph,
                    const std::function<Graph(std::vector<InputShape>)>& import);

}  // namespace octavo
