// Rewrites that bring a graph to the nodes which the exporters take. Each keeps the real values.

#pragma once

#include <functional>

#include "formats/onnx/export_writer.h"
#include "graph/edit/builder.h"
#include "runtime/ops/rearrange.h"

namespace octavo::onnx_export {

// Offers each node to `rewrite`, which either appends what replaces it or returns false.
void RewriteNodes(Graph& graph, const std::function<bool(Builder&, Node&)>& rewrite);

// The node's clamp alone, for one that takes its place.
Attributes ClampOnly(const Graph& graph, const Node& node);

// Appends the node in float, between conversions. It keeps its operands from `first_kept` on.
void ComputeInFloat(Builder& builder, Node node, size_t first_kept);

// export_prepare.cc

// Each state becomes an input and an output of real values, after the others. Gives what each
// holds at first.
std::vector<ConstantData> ExposeState(Graph& graph);
// 4-bit tables, and 4-bit weights with a factor for each block, become the same values in int8. An
// Error for 8-bit weights with such factors.
void WidenPackedWeights(Graph& graph);
// Spells out attention, and the forms of other nodes that ONNX lacks.
void SpellOutMissingForms(Graph& graph);

// export_recurrent.cc

// Leaves time-major float nodes that ONNX's LSTM and GRU express, and unrolls the others.
void PrepareRecurrent(Graph& graph);

// export_row_scales.cc

// A fully connected layer finds its scales by plain operators, and any other reads floats.
void SpellRowScales(Graph& graph, Codes codes);

// export_layer_forms.cc

// Gives layers the forms for which runtimes have integer kernels.
void ChooseLayerForms(Graph& graph, Codes codes);

// A transpose that passes leave alone, and that is never written. A pair of them lets a node, whose
// definition is channels-last, stand between channels-first tensors.
inline constexpr Operator kRelabel{"relabel", &ops::kTransposeFamily, {}};

// Transposes each image for the node that reads it and back, and cancels what meets.
void UseChannelsFirst(Graph& graph);

}  // namespace octavo::onnx_export
