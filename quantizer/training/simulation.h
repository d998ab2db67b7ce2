// The float twin of an integer graph, which rounds wherever that does. It is derived from the
// quantizer's result, so training sees each tensor as the recipe, whatever it says, has stored it.

#pragma once

#include <map>

#include "graph/ir/graph.h"

namespace octavo::training {

struct Simulation {
  // `integer` has static ranges only, and need not be lowered.
  explicit Simulation(const Graph& integer);

  // The constants that one fake_quant node reads.
  struct Bounds {
    TensorId low;
    TensorId high;
  };

  // Each tensor of the integer graph keeps its id, and holds the real values of its codes.
  Graph graph;
  std::map<TensorId, Bounds> bounds;  // By the tensor that the node writes.
};

}  // namespace octavo::training
