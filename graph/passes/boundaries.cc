#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "graph/ir/format.h"
#include "graph/lowering/lower.h"
#include "graph/passes/passes.h"
#include "runtime/ops/all.h"

namespace octavo::passes {
namespace {

// Whether some code lands on a half that `quantize` takes toward zero, as a requantize never does.
bool HasOwnTies(const NodeView& quantize, const TensorView& codes) {
  const Ties ties = quantize.get(ops::kTies);
  if (ties == Ties::kAwayFromZero) return false;
  const float scale = quantize.output(0).quantization.scale();
  const OutputCodes output = ops::ReadOutputCodes(quantize);
  for (int32_t code = RangeOf(codes.type).min; code <= RangeOf(codes.type).max; ++code) {
    const float real = DequantizeValue(code, codes.quantization.scale(), codes.zero_point());
    if (QuantizeValue(real, scale, output, ties) != QuantizeValue(real, scale, output)) return true;
  }
  return false;
}

void CancelRoundTrip(Editor& editor, Node& quantize, TensorId codes) {
  const TensorId output = quantize.outputs[0];
  if (!IsCodeType(editor[codes].type) || editor[codes].quantization.scales.size() != 1) return;
  if (ops::CheckSameCodes(editor.graph().View(codes), editor.graph().View(output)).ok()) {
    // State is read where the dequantize stood, which is just before its one reader.
    return editor.Bypass(quantize, codes);
  }
  if (HasOwnTies(editor.View(quantize), editor.graph().View(codes))) return;
  editor.Replace(quantize,
                 [&](Builder& builder) { builder.Add(ops::kRequantize, {codes}, {}, output); });
}

// Whether the node can write its results at any scale of the same type.
bool ChoosesScale(const Graph& graph, const Node& node, TensorId output) {
  if (node.op == &ops::kQuantize || node.op == &ops::kRequantize) return true;
  if (node.op->rule.output != OutputRange::kMeasured || node.outputs.size() != 1) return false;
  return graph[node.outputs[0]].type == graph[output].type;
}

void MergeRequantize(Editor& editor, Node& requantize) {
  Graph& graph = editor.graph();
  const TensorId output = requantize.outputs[0];
  // Rearranging codes does not depend on their scale, so look through such nodes.
  std::vector<Node*> chain;
  Node* producer = editor.ExclusiveProducer(requantize.inputs[0]);
  while (producer != nullptr && producer->op->traits.rearranges) {
    chain.push_back(producer);
    producer = editor.ExclusiveProducer(producer->inputs[0]);
  }
  const bool clamps = editor.View(requantize).has(ops::kClamp);
  if (producer == nullptr || !ChoosesScale(graph, *producer, output) ||
      (clamps && !CanClamp(*producer->op)))
    return;
  if (producer->op == &ops::kRequantize) {  // Its output's type clamped too.
    AddClamp(graph, *producer, Format::Of(graph[producer->outputs[0]]).range());
  }
  AddClamp(graph, *producer, ClampOf(graph, requantize));
  for (const Node* link : chain) {
    graph[link->inputs[0]].type = graph[output].type;
    graph[link->inputs[0]].quantization = graph[output].quantization;
  }
  editor.Remove(requantize);
  editor.SetOutput(chain.empty() ? *producer : *chain[0], 0, output);
  Lower(graph, *producer);
}

}  // namespace

void CancelRoundTrips(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (node.op != &ops::kQuantize || graph[node.outputs[0]].quantization.empty()) return;
    const TensorId floats = node.inputs[0];
    Node* source = editor.Producer(floats);
    if (source == nullptr || source->op != &ops::kDequantize) return;
    CancelRoundTrip(editor, node, source->inputs[0]);
    if (editor.IsUnused(floats)) editor.Remove(*source);
  });
}

void MergeRequantizations(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (node.op == &ops::kRequantize) MergeRequantize(editor, node);
  });
}

}  // namespace octavo::passes
