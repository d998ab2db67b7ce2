// Quantizes fused LSTM and GRU nodes, from the ranges of their inner tensors.

#pragma once

#include "quantizer/quantize/format.h"
#include "quantizer/quantize/ranges.h"

namespace octavo {

// Expands the nodes that the recipe wants expanded, or asks more of than the fused kernels can do;
// the latter get a warning. Gives the recipe with rules that give them the fused form's types.
Recipe ExpandWhereAsked(Graph& graph, const Recipe& recipe, std::vector<std::string>& warnings);

struct RecurrentPlan {
  Format cell;
  Floats inner_scales;
  Ints hidden_codes;
};

// `hidden` is the format of the node's output.
RecurrentPlan PlanRecurrent(const Graph& graph, const Node& node, const NodeSettings& settings,
                            const Format& hidden, RangeBook& ranges);

// Replaces the node's parameters. Without a plan its data stays float, and only its matrices
// change. With one, its data operands and outputs are quantized already.
void QuantizeRecurrent(Graph& graph, Node& node, const NodeSettings& settings,
                       const RecurrentPlan* plan);

}  // namespace octavo
