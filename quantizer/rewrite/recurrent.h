// Rounds the parameters of a fused LSTM or GRU to integers.

#pragma once

#include "quantizer/plan/recurrent.h"

namespace octavo {

// Replaces the node's parameters. Without a plan its data stays float, and only its matrices
// change. With one, its data operands and outputs are quantized already.
void QuantizeRecurrent(Graph& graph, Node& node, const NodeSettings& settings,
                       const RecurrentPlan* plan);

}  // namespace octavo
