#include "graph/passes/head_layout.h"

#include <algorithm>

#include "graph/edit/layer.h"
#include "runtime/ops/all.h"

namespace octavo::passes {
namespace {

std::vector<HeadAxis> LongAxes(const HeadLayout& layout) {
  std::vector<HeadAxis> axes = layout.order;
  std::erase_if(axes, [&](HeadAxis axis) { return layout.extent(axis) == 1; });
  return axes;
}

// Puts axis `permutation[i]` of the tensor in place i. False if one of them splits a head axis.
bool Permute(HeadLayout& layout, const Dims& dims, std::span<const int32_t> permutation) {
  const std::vector<HeadAxis> axes = LongAxes(layout);
  std::vector<std::vector<HeadAxis>> groups;
  auto next = axes.begin();
  for (const Dim& dim : dims) {
    groups.emplace_back();
    for (Dim product = 1; product != dim; ++next) {
      if (next == axes.end()) return false;
      product = product * layout.extent(*next);
      groups.back().push_back(*next);
    }
  }
  std::erase_if(layout.order, [&](HeadAxis axis) { return layout.extent(axis) != 1; });
  for (const int32_t axis : permutation)
    layout.order.insert(layout.order.end(), groups[axis].begin(), groups[axis].end());
  return next == axes.end();
}

Ints OrderOf(const HeadLayout& layout) {
  Ints order;
  for (const HeadAxis axis : layout.order) order.push_back(static_cast<int32_t>(axis));
  return order;
}

// `step` moves a layout to the next tensor, or returns false.
template <typename Step>
HeadLayout Trace(const Editor& editor, HeadLayout layout, const Step& step) {
  const auto merit = [&](const HeadLayout& own) {
    return !own.is_in_order() ? 0 : (editor[own.tensor].dims() == own.OperatorDims() ? 2 : 1);
  };
  HeadLayout best = layout;
  while (step(layout)) {
    if (merit(layout) >= merit(best)) best = layout;
  }
  return best;
}

}  // namespace

bool HeadLayout::is_in_order() const { return std::ranges::is_sorted(LongAxes(*this)); }

std::optional<ScaledTensor> AsScaling(const Editor& editor, const Node& node) {
  if (node.op != &ops::kMul && node.op != &ops::kDiv) return {};
  for (const int side : {ops::kRight, ops::kLeft}) {
    const float value = ScalarOf(editor.graph(), node.inputs[side]).value_or(0);
    const TensorId other = node.inputs[1 - side];
    if (editor[other].dims() != editor[node.outputs[0]].dims() ||
        (node.op == &ops::kDiv && side == ops::kLeft))
      continue;
    if (value > 0) return ScaledTensor{other, node.op == &ops::kMul ? value : 1 / value};
  }
  return {};
}

HeadLayout TraceOperand(const Editor& editor, const HeadLayout& operand, bool through_scales) {
  return Trace(editor, operand, [&](HeadLayout& layout) {
    const Node* node = UnalteredProducer(editor, layout.tensor);
    if (node == nullptr) return false;
    const Dims dims = editor[std::exchange(layout.tensor, node->inputs[0])].dims();
    if (node->op == &ops::kTranspose)
      return Permute(layout, dims, InversePermutation(editor.View(*node).get(ops::kPermutation)));
    const std::optional<ScaledTensor> scaled = AsScaling(editor, *node);
    if (!scaled || !through_scales) return node->op == &ops::kReshape;
    layout.tensor = scaled->tensor;
    layout.scale *= scaled->scale;
    return true;
  });
}

HeadLayout TraceResult(const Editor& editor, const HeadLayout& result) {
  return Trace(editor, result, [&](HeadLayout& layout) {
    if (editor.ExclusiveProducer(layout.tensor) == nullptr || editor[layout.tensor].trained_range)
      return false;
    const Node& node = *editor.Readers(layout.tensor)[0];
    if (node.frozen || (node.op != &ops::kReshape && node.op != &ops::kTranspose)) return false;
    const Dims dims = editor[std::exchange(layout.tensor, node.outputs[0])].dims();
    return node.op == &ops::kReshape ||
           Permute(layout, dims, editor.View(node).get(ops::kPermutation));
  });
}

TensorId ToOperatorLayout(Builder& builder, const HeadLayout& layout) {
  TensorId values = layout.tensor;
  if (!layout.is_in_order()) {
    Dims stored;
    for (const HeadAxis axis : layout.order) stored.push_back(layout.extent(axis));
    values =
        builder.Transpose(builder.Reshape(values, stored), InversePermutation(OrderOf(layout)));
  }
  const Dims dims = layout.OperatorDims();
  return builder.dims(values) == dims ? values : builder.Reshape(values, dims);
}

void FromOperatorLayout(Builder& builder, TensorId values, const HeadLayout& layout) {
  if (!layout.is_in_order()) {
    const Dims split(layout.extents.begin(), layout.extents.end());
    values = builder.Transpose(builder.Reshape(values, split), OrderOf(layout));
  }
  builder.Reshape(values, builder.dims(layout.tensor), layout.tensor);
}

}  // namespace octavo::passes
