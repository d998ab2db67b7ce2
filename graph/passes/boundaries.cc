#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "graph/lowering/lower.h"
#include "graph/passes/passes.h"
#include "runtime/ops/all.h"

namespace octavo::passes {
namespace {

bool Measures(const Node& node) { return node.op == &ops::kRescale && node.outputs.size() == 2; }

// A rescale that changes nothing but the storage of its input.
bool IsPlainRescale(const Editor& editor, const Node& node) {
  return node.op == &ops::kRescale && InputOf(node, ops::kRescaleBias) == kNoTensor &&
         InputOf(node, ops::kRescaleSecondRange) == kNoTensor &&
         !editor.View(node).has(ops::kClamp);
}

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

void CancelStatic(Editor& editor, Node& quantize, TensorId codes) {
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

// `node` takes the floats that `source` made from codes and a range.
void CancelDynamic(Editor& editor, Node& node, const Node& source) {
  const TensorId codes = source.inputs[ops::kRescaleValues];
  const TensorId range = InputOf(source, ops::kRescaleRange);
  if (Measures(node) && IsPlainRescale(editor, node) && range != kNoTensor) {
    editor.ReplaceReads(node.outputs[ops::kResultRange], range);
    return editor.Bypass(node, codes);
  }
  node.op = &ops::kRescale;
  editor.SetInput(node, ops::kRescaleValues, codes);
  editor.SetInput(node, ops::kRescaleRange, range);
}

// Whether the node can write its results at any scale of the same type.
bool ChoosesScale(const Graph& graph, const Node& node, TensorId output) {
  if (node.op == &ops::kQuantize || node.op == &ops::kRequantize) return true;
  if (node.op == &ops::kRescale)
    return !Measures(node) && InputOf(node, ops::kRescaleTarget) == kNoTensor;
  if (node.op->rule.output != OutputRange::kMeasured || node.outputs.size() != 1) return false;
  return graph[node.outputs[0]].type == graph[output].type;
}

void MergeStatic(Editor& editor, Node& requantize) {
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
    const TensorView first = graph.View(producer->outputs[0]);
    const auto real = [&](int32_t code) {
      return DequantizeValue(code, first.quantization.scale(), first.zero_point());
    };
    AddClamp(graph, *producer, {real(RangeOf(first.type).min), real(RangeOf(first.type).max)});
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

// The second takes over the first's operands, and the first's search for a range is dropped.
void MergeDynamic(Editor& editor, Node& second) {
  Node* first = editor.ExclusiveProducer(second.inputs[ops::kRescaleValues]);
  if (first == nullptr || !Measures(*first) ||
      editor.ExclusiveProducer(first->outputs[ops::kResultRange]) == nullptr ||
      InputOf(second, ops::kRescaleRange) != first->outputs[ops::kResultRange] ||
      InputOf(second, ops::kRescaleSecondRange) != kNoTensor ||
      InputOf(second, ops::kRescaleBias) != kNoTensor) {
    return;
  }
  const Range clamp = ClampOf(editor.graph(), second);
  second.attributes = first->attributes;
  AddClamp(editor.graph(), second, clamp);
  second.name = first->name;
  for (int i = 0; i < ops::kRescaleTarget; ++i) editor.SetInput(second, i, InputOf(*first, i));
  editor.Remove(*first);
}

}  // namespace

void CancelRoundTrips(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (node.op != &ops::kQuantize && node.op != &ops::kRescale) return;
    const TensorId floats = node.inputs[0];
    Node* source = editor.Producer(floats);
    if (source == nullptr || graph[floats].type != DataType::kFloat32) return;
    if (source->op == &ops::kDequantize && node.op == &ops::kQuantize) {
      CancelStatic(editor, node, source->inputs[0]);
    } else if (source->op == &ops::kDequantize &&
               graph[source->inputs[0]].type == DataType::kInt8 &&
               !graph.View(source->inputs[0]).quantization.per_channel()) {
      editor.SetInput(node, ops::kRescaleValues, source->inputs[0]);
    } else if (IsPlainRescale(editor, *source) &&
               graph[source->inputs[0]].type == DataType::kInt8) {
      CancelDynamic(editor, node, *source);
    }
    if (editor.IsUnused(floats)) editor.Remove(*source);
  });
}

void MergeRequantizations(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (node.op == &ops::kRequantize) {
      MergeStatic(editor, node);
    } else if (node.op == &ops::kRescale) {
      MergeDynamic(editor, node);
    }
  });
}

}  // namespace octavo::passes
