// Spells float attention out in plain operators, for what has no use for the fused one.

#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "graph/passes/flag_masks.h"
#include "graph/passes/passes.h"
#include "runtime/ops/all.h"

namespace octavo::passes {
namespace {

// As [batch, heads, rows, length].
TensorId SplitHeads(Builder& builder, const Node& node, int32_t heads,
                    const ops::Attention::Rows& rows) {
  TensorId values = node.inputs[rows.input];
  const Dims dims = builder.dims(values);
  if (rows.pitch != heads * rows.length)
    values = builder.Slice(values, 2, rows.first, rows.first + heads * rows.length);
  return builder.Transpose(builder.Reshape(values, {dims[0], dims[1], heads, rows.length}),
                           {0, 2, 1, 3});
}

// In the terms that exporters use, which RecognizeAttention and the quantizer's ranges for masks
// know.
TensorId MaskedSoftmax(Builder& builder, TensorId scores, TensorId mask, ops::EmptyRows empty) {
  const auto number = [&](float value) { return builder.Constant({}, {value}); };
  if (mask == kNoTensor) return builder.Add(ops::kSoftmax, {scores});
  const bool is_guarded = empty == ops::EmptyRows::kZero;
  if (builder.type(mask) == DataType::kFloat32) {
    scores = builder.Add(ops::kAdd, {scores, mask});
  } else if (empty == ops::EmptyRows::kUniform) {
    scores = builder.Select(mask, scores, number(std::numeric_limits<float>::lowest()));
  } else {
    scores = builder.Add(
        ops::kAdd,
        {scores, builder.Select(mask, number(0), number(is_guarded ? -INFINITY : kMildestMask))});
  }
  const TensorId weights = builder.Add(ops::kSoftmax, {scores});
  if (!is_guarded) return weights;
  return builder.Select(builder.Compare(ops::kNotEqual, weights, weights), number(0), weights);
}

}  // namespace

void ExpandAttention(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    const GraphNode view = editor.View(node);
    if (node.op != &ops::kAttention || view.output(0).is_quantized() || view.get(ops::kInIntegers))
      return;
    const ops::Attention shape = ops::ReadAttention(view);
    editor.Insert(node, [&](Builder& builder) {
      const TensorId queries = SplitHeads(builder, node, shape.heads, shape.queries);
      const TensorId keys = SplitHeads(builder, node, shape.heads, shape.keys);
      const TensorId values = SplitHeads(builder, node, shape.heads, shape.values);
      TensorId scores =
          builder.Add(ops::kMatMul, {queries, keys}, {{ops::kTransposed, Ints{0, 1}}});
      scores = builder.Add(ops::kMul, {scores, builder.Constant({}, {view.get(ops::kScoreScale)})});
      if (const TensorId bias = InputOf(node, ops::kScoreBias); bias != kNoTensor)
        scores = builder.Add(ops::kAdd, {scores, bias});
      const TensorId weights =
          MaskedSoftmax(builder, scores, InputOf(node, ops::kMask), view.get(ops::kEmptyRows));
      const TensorId mixed = builder.Add(ops::kMatMul, {weights, values});
      if (!graph.nodes.empty()) graph.nodes.back().name = node.name;
      builder.Reshape(builder.Transpose(mixed, {0, 2, 1, 3}), builder.dims(node.outputs[0]),
                      node.outputs[0]);
    });
    editor.Remove(node);
  });
}

}  // namespace octavo::passes
