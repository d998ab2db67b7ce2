// Stage 4: wraps each planned node in conversions of its own, so that the graph is right whatever
// its neighbours do, and then removes the conversions that cancel.

#pragma once

#include <map>

#include "quantizer/plan/plan.h"

namespace octavo {

struct Rewritten {
  Graph graph;  // Its tensors start with those of the source, under the same ids.
  // For each filter that was rounded here, the index of its layer in the source.
  std::map<TensorId, size_t> layers;
};

Rewritten Rewrite(const Graph& source, const Plan& plan, const PassObserver& observer);

// Its first step alone. Each node of the source still writes its float tensors.
Graph Wrap(const Graph& source, const Plan& plan);

// Gives each quantized tensor its source's name, where the float tensor of that name is gone.
void RestoreNames(Graph& graph);

}  // namespace octavo
