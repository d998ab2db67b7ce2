// Proves from shapes and attributes that a node treats each token alone, and all alike.
//
// Every tensor that depends on the tokens must have one open axis, of some whole texts end to end.
// A node may then do what it likes along the other axes.

#include <algorithm>

#include "graph/passes/decoder_steps.h"
#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo::decoder {
namespace {

bool HoldsWholeTexts(const Graph& graph, TensorId id) {
  const Dims dims = graph[id].dims();
  const int axis = OnlyOpenAxis(dims);
  const Dim length = LengthOf(graph);
  return axis >= 0 && dims[axis] == length * (dims[axis].value() / length.value());
}

bool KeepsRange(const Node& slice, int axis) {
  Dims ranges = slice.attributes.dims(ops::kRanges);
  if (ranges[3 * axis + 2] != 1) return false;
  ranges[3 * axis] = ranges[3 * axis + 1] = 0;
  return !ranges.is_open();
}

// Whether each index of the open axis of that input reaches only the same index of the output's.
bool KeepsAxis(const Graph& graph, const Node& node, int input) {
  const Operator& op = *node.op;
  const GraphNode view(graph, node);
  const Dims from = graph[node.inputs[input]].dims();
  const Dims to = graph[node.outputs[0]].dims();
  const int axis = OnlyOpenAxis(from);
  const int result = OnlyOpenAxis(to);
  if (&op == &ops::kReshape)
    return from.elements(axis + 1, from.rank()) == to.elements(result + 1, to.rank());
  if (from[axis] != to[result]) return false;
  if (&op == &ops::kSlice) return KeepsRange(node, axis);
  if (&op == &ops::kTile) return axis == result;
  if (&op == &ops::kAttention) return axis == 1 && from[axis] == LengthOf(graph);
  if (node.attributes.is_open()) return false;
  if (&op == &ops::kGather) {
    return view.get(ops::kBatchDims) == 0 &&
           (input == 0 ? !graph[node.inputs[ops::kIndices]].is_open()
                       : !graph[node.inputs[0]].is_open());
  }
  if (&op == &ops::kFullyConnected || op.traits.normalizes_rows) {
    return input == 0 && axis + 1 < from.rank() &&
           (op.traits.normalizes_rows || from.last() == graph[node.inputs[1]].dims().last());
  }
  return op.traits.elementwise || op.traits.reduces || &op == &ops::kTranspose ||
         &op == &ops::kConcat || &op == &ops::kPad;
}

bool KeepsTokensApart(const Graph& graph, const Flow& flow, const Node& node) {
  if (node.outputs.size() != 1 || !HoldsWholeTexts(graph, node.outputs[0])) return false;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const TensorId id = node.inputs[i];
    if (flow[id] == Dependence::kNothing) continue;
    if (!HoldsWholeTexts(graph, id) || !KeepsAxis(graph, node, i)) return false;
  }
  return true;
}

}  // namespace

void CheckTokensStayApart(const Graph& graph) {
  const Flow flow(graph);
  for (const Node& node : graph.nodes) {
    if (node.op->family->writes_state) throw Error("{} has state of its own", Describe(node));
    if (!flow.TokenInputs(node).empty() && !KeepsTokensApart(graph, flow, node))
      throw Error("{} may mix tokens, or depend on their number", Describe(node));
  }
}

}  // namespace octavo::decoder
