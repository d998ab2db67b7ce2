#include <algorithm>
#include <optional>

#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "graph/ir/format.h"
#include "graph/ir/values.h"
#include "graph/passes/passes.h"
#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo::passes {
namespace {

// One for each channel, or none if the range is not constant.
std::vector<ops::NudgedRange> ReadLevels(const GraphNode& node) {
  std::span<const float> lows = node.get(ops::kRange);
  std::span<const float> highs = lows.empty() ? lows : lows.subspan(1);
  if (node.input(ops::kRangeMin).is_constant() && node.input(ops::kRangeMax).is_constant()) {
    lows = {node.input(ops::kRangeMin).values<float>(),
            static_cast<size_t>(node.input(ops::kRangeMin).elements())};
    highs = {node.input(ops::kRangeMax).values<float>(), lows.size()};
  }
  std::vector<ops::NudgedRange> levels;
  for (size_t i = 0; i < highs.size(); ++i) {
    if (!ops::NudgedRange::Accepts(lows[i], highs[i])) {
      throw Error("node '{}': range {} to {} must have min <= 0 <= max and min < max", node.name(),
                  lows[i], highs[i]);
    }
    levels.emplace_back(lows[i], highs[i], ops::ReadFakeQuantSteps(node));
  }
  return levels;
}

// Weights on symmetric levels become integers on exactly those; others just take their values.
void FoldFakeQuantizedConstant(Editor& editor, Node& node) {
  Graph& graph = editor.graph();
  const std::vector<ops::NudgedRange> levels = ReadLevels(editor.View(node));
  const ConstantData computed = EvaluateNode(graph, node)[0];
  const Tensor result = graph[node.outputs[0]];
  const Floats values = ToReal(graph.View(node.outputs[0]), *computed);
  const int32_t steps = ops::ReadFakeQuantSteps(editor.View(node));
  Quantization quantization{{}, {0}, editor.View(node).get(ops::kAxis, result.shape.rank() - 1)};
  for (const ops::NudgedRange& range : levels) {
    if (range.zero_level <= 128 && steps - range.zero_level <= 127)
      quantization.scales.push_back(range.scale);
  }
  editor.Replace(node, [&](Builder& builder) {
    if (levels.empty() || quantization.scales.size() != levels.size()) {
      builder.Constant(DataType::kFloat32, result.shape, MakeData(values), node.outputs[0]);
      return;
    }
    const TensorId codes = builder.Temporary(DataType::kInt8, quantization);
    graph[codes].shape = result.shape;
    Bytes stored(values.size());
    FromReal(graph.View(codes), values, stored);
    builder.Constant(DataType::kInt8, result.shape, MakeData(stored), codes);
    builder.Add(ops::kDequantize, {codes}, {}, node.outputs[0]);
  });
}

// Replaces `node` by nothing, or by a copy if `values` must stay unrounded for other readers.
void GiveRange(Editor& editor, Node& node, TensorId values, const Range& range) {
  const TensorId output = node.outputs[0];
  editor[output].trained_range = range;
  editor.Replace(node, [&](Builder& builder) { builder.Add(ops::kClip, {values}, {}, output); });
}

void AbsorbFakeQuant(Editor& editor, Node& node) {
  if (AreConstant(editor.graph(), node.inputs)) return FoldFakeQuantizedConstant(editor, node);
  const std::vector<ops::NudgedRange> levels = ReadLevels(editor.View(node));
  if (levels.empty()) return editor.Bypass(node, node.inputs[0]);  // Its range was not trained.
  Range range;
  for (const ops::NudgedRange& channel : levels) range = Union(range, {channel.min, channel.max});
  // A narrow range lacks the lowest code, which the type still has.
  if (editor.View(node).get(ops::kNarrow)) range.min -= levels[0].scale;
  GiveRange(editor, node, node.inputs[0], range);
}

void AbsorbPair(Editor& editor, Node& dequantize) {
  const TensorId codes = dequantize.inputs[0];
  Node* quantize = editor.Producer(codes, ops::kQuantize);
  if (quantize == nullptr) return;
  GiveRange(editor, dequantize, quantize->inputs[0], Format::Of(editor[codes]).range());
  if (editor.IsUnused(codes)) editor.Remove(*quantize);
}

}  // namespace

void AbsorbTrainedRanges(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (node.op == &ops::kFakeQuant) {
      AbsorbFakeQuant(editor, node);
    } else if (node.op == &ops::kDequantize) {
      AbsorbPair(editor, node);
    }
  });
}

// Of two ranges in a row the second stays, and the first lives on as a clamp.
void HoistTrainedRanges(Graph& graph) {
  Editor editor(graph);
  editor.ForEachBackward([&](Node& node) {
    const bool commutes = node.op->traits.commutes_with_clamp && node.inputs.size() == 1;
    if (node.frozen || !commutes || !graph[node.outputs[0]].trained_range) return;
    const TensorId input = node.inputs[0];
    if (editor.Readers(input).size() != 1 || editor.IsOutput(input) ||
        graph[input].kind != TensorKind::kActivation) {
      return;
    }
    Node* producer = editor.ExclusiveProducer(input);
    if (const std::optional<Range> first = graph[input].trained_range) {
      if (producer == nullptr || producer->op != &ops::kClip) return;
      AddClamp(graph, *producer, *first);
    }
    graph[input].trained_range = graph[node.outputs[0]].trained_range;
    if (node.op == &ops::kClip && !editor.View(node).has(ops::kClamp)) editor.Bypass(node, input);
  });
}

}  // namespace octavo::passes
