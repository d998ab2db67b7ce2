// Chooses the scales inside a fused LSTM or GRU, from the ranges of its inner tensors.

#pragma once

#include "graph/ir/format.h"
#include "quantizer/plan/ranges.h"

namespace octavo {

struct RecurrentPlan {
  Format cell;
  Floats inner_scales;
  Ints hidden_codes;
};

// `hidden` is the format of the node's output.
RecurrentPlan PlanRecurrent(const Graph& graph, const Node& node, const NodeSettings& settings,
                            const Format& hidden, TensorRanges& ranges);

}  // namespace octavo
