#include "quantizer/calibration/column_scales.h"

#include <algorithm>
#include <cmath>

#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "runtime/ops/all.h"

namespace octavo {
namespace {

// The float input that the tensor is, perhaps reshaped.
std::optional<size_t> FindInput(const Editor& editor, TensorId id, const ResolvedRecipe& recipe,
                                const Streaming& streaming) {
  while (const Node* reshape = editor.Producer(id, ops::kReshape)) id = reshape->inputs[0];
  const std::vector<TensorId>& inputs = editor.graph().inputs;
  const size_t index = std::ranges::find(inputs, id) - inputs.begin();
  if (index == inputs.size() || editor[id].trained_range || streaming.Feeds(index) ||
      recipe.input_range.contains("*") || recipe.input_range.contains(editor[id].name))
    return {};
  return index;
}

std::vector<Range> MeasureColumns(const Samples& samples, size_t input, const TensorView& tensor,
                                  size_t count) {
  std::vector<Range> columns(count, {INFINITY, -INFINITY});
  Floats values(tensor.elements());
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    samples.Read(sample, input, tensor, std::as_writable_bytes(std::span(values)));
    for (size_t first = 0; first < values.size(); first += count) {
      for (size_t c = 0; c < count; ++c)
        columns[c] = Union(columns[c], {values[first + c], values[first + c]});
    }
  }
  return columns;
}

// Each column becomes (x - offset) / width.
struct Scaling {
  // Without `shifts`, zero stays zero, as padding needs, and signs stay.
  Scaling(const std::vector<Range>& columns, bool shifts) {
    for (const Range& column : columns) {
      whole = Union(whole, column);
      const Range range = shifts ? column : Union(column, {});
      offsets.push_back(shifts ? (range.min + range.max) / 2 : 0);
      widths.push_back(range.max - range.min);
    }
    // A column that never varied may do so yet.
    Floats sorted = widths;
    std::ranges::sort(sorted);
    const auto varying = std::ranges::upper_bound(sorted, 1e-30F);
    const float usual = varying == sorted.end() ? 1 : varying[(sorted.end() - varying) / 2];
    std::ranges::replace_if(widths, [](float width) { return width <= 1e-30F; }, usual);
  }

  Range whole;
  Floats offsets;
  Floats widths;
};

// Gives the new weights, unless the power of the input's rounding error at the layer's results
// would fall by less than a bit's worth.
std::optional<LayerWeights> Absorb(LayerWeights weights, const ops::Convolution& shape,
                                   const Scaling& scaling) {
  double before = 0;
  double after = 0;
  for (int32_t c = 0; c < weights.outputs(); ++c) {
    double bias = weights.bias[c];
    for (int32_t k = 0; k < weights.depth(); ++k) {
      const int32_t column =
          c / shape.group_outputs() * shape.group_inputs() + k % shape.group_inputs();
      bias += double{weights(c, k)} * scaling.offsets[column];
      before += std::pow(double{weights(c, k)} * (scaling.whole.max - scaling.whole.min), 2);
      weights(c, k) *= scaling.widths[column];
      after += std::pow(double{weights(c, k)}, 2);
    }
    weights.bias[c] = static_cast<float>(bias);
  }
  return std::isfinite(before) && before > 4 * after ? std::optional(weights) : std::nullopt;
}

}  // namespace

bool ScaleColumns(Graph& graph, ResolvedRecipe& recipe, const Calibration& calibration) {
  bool changed = false;
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (node.op->family != &ops::kWeightedSumFamily || !recipe[node].column_scales ||
        recipe[node].ignored || recipe.io != IoType::kFloat || !HasFloatWeights(graph, node))
      return;
    const ops::Convolution shape = ops::ReadConvolution(editor.View(node));
    const std::optional<size_t> input =
        FindInput(editor, node.inputs[0], recipe, calibration.streaming);
    if (!input || graph[node.inputs[0]].shape.last() != shape.input_channels) return;
    const LayerWeights original(graph, node);
    const bool shifts = !editor.View(node).get(ops::kSamePadding) &&
                        !editor.View(node).has(ops::kPadding) && !original.KeepsSign();
    const Scaling scaling(MeasureColumns(*calibration.samples, *input,
                                         graph.View(graph.inputs[*input]), shape.input_channels),
                          shifts);
    const std::optional<LayerWeights> weights = Absorb(original, shape, scaling);
    if (!weights) return;

    TensorId scaled = node.inputs[0];
    editor.Insert(node, [&](Builder& builder) {
      const auto apply = [&](const Operator& op, const Floats& values, const char* role) {
        scaled = builder.Add(op, {scaled, builder.Constant({shape.input_channels}, values)}, {},
                             graph.AddTensor({.name = node.name + role}));
        recipe.SetFloatEnd(graph.nodes.back());
      };
      if (shifts) apply(ops::kSub, scaling.offsets, "/column_offsets");
      apply(ops::kDiv, scaling.widths, "/column_scales");
    });
    editor.SetInput(node, 0, scaled);
    SetWeights(editor, node, *weights);
    changed = true;
  });
  return changed;
}

}  // namespace octavo
