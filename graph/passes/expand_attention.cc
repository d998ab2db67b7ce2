// Spells float attention out in plain operators, for what has no use for the fused one.

#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "graph/passes/flag_masks.h"
#include "graph/passes/passes.h"
#include "runtime/ops/all.h"

namespace octavo::passes {
namespace {

constexpr float kLowest = -3e38F;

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

TensorId MaskedSoftmax(Builder& builder, TensorId scores, TensorId mask, ops::EmptyRows empty) {
  const auto number = [&](float value) { return builder.Constant({}, {value}); };
  const auto select = [&](TensorId seen, TensorId value, float otherwise) {
    return builder.Add(ops::kSelect, {seen, value, number(otherwise)}, {},
                       builder.Temporary(DataType::kFloat32));
  };
  if (mask == kNoTensor) return builder.Add(ops::kSoftmax, {scores});
  if (builder.type(mask) == DataType::kFloat32) {
    scores = builder.Add(ops::kAdd, {scores, mask});
    mask =
        builder.Add(ops::kLess, {number(-INFINITY), mask}, {}, builder.Temporary(DataType::kBool));
    empty = ops::EmptyRows::kZero;
    scores = select(mask, scores, std::numeric_limits<float>::lowest());
  } else if (empty == ops::EmptyRows::kUnmasked) {
    scores = builder.Add(ops::kAdd, {scores, select(mask, number(0), kMildestMask)});
  } else {
    scores = select(mask, scores, kLowest);
  }
  const TensorId weights = builder.Add(ops::kSoftmax, {scores});
  return empty == ops::EmptyRows::kZero ? select(mask, weights, 0) : weights;
}

}  // namespace

void ExpandAttention(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    const GraphNode view = editor.View(node);
    if (node.op != &ops::kAttention || view.output(0).is_quantized() || view.get(ops::kInIntegers))
      return;
    const ops::Attention shape = ops::ReadAttention(view);
    editor.Replace(node, [&](Builder& builder) {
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
      builder.Reshape(builder.Transpose(builder.Add(ops::kMatMul, {weights, values}), {0, 2, 1, 3}),
                      builder.dims(node.outputs[0]), node.outputs[0]);
    });
  });
}

}  // namespace octavo::passes
