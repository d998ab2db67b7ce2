// The one decomposition of LSTM and GRU into primitive operators. It explains the fused kernels,
// shows their inner tensors to calibration, and is their oracle in tests.

#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "graph/edit/builder.h"
#include "runtime/ops/recurrent.h"

namespace octavo {

// Unrolls each float recurrent node that `chosen` accepts, or all without it. An inner tensor and
// its node are named "<node>/<role>@<step>".
void ExpandRecurrent(Graph& graph, const std::function<bool(const Node&)>& chosen = {});

// Appends the steps of an integer node, with the node's own weights and scales, as nodes on int16.
// They round in other places than the fused kernel, and its activations are other approximations.
void AppendIntegerSteps(Builder& builder, const Node& node);

inline bool IsRecurrent(const Node& node) { return node.op->family == &ops::kRecurrentFamily; }
// Whether it is recurrent over an open axis, and so cannot be unrolled.
bool HasOpenSteps(const Graph& graph, const Node& node);

// A name without its "@<step>", which all steps of one inner tensor share.
std::string_view WithoutStep(std::string_view name);

// "input_gate", "forget_gate", "candidate" and "output_gate"; for a GRU, "update_gate" and
// "reset_gate".
std::string GateName(const ops::Recurrence& shape, int gate);

// The roles of all inner tensors of such a node, such as "cell" and "forget_gate/sum".
std::vector<std::string> InnerRoles(const Graph& graph, const Node& node);

}  // namespace octavo
