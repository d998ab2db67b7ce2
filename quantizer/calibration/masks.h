// Attention masks: huge negative numbers on their way into a softmax. Ranges that held them would
// leave no steps for the scores, so they are found from the graph, whatever calibration has seen.

#pragma once

#include <map>
#include <set>
#include <vector>

#include "graph/ir/graph.h"

namespace octavo {

struct Masks {
  explicit Masks(const Graph& graph);

  std::map<TensorId, TensorId> scores_within;          // For the input of a softmax.
  std::map<TensorId, std::vector<TensorId>> added_to;  // For a mask, the scores.
  std::set<TensorId> unbounded;  // Those that hold the huge numbers, which may be infinite.
  std::set<TensorId> parts;      // A mask, and what it is made from.
};

}  // namespace octavo
