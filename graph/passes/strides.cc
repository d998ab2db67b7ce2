#include <algorithm>

#include "graph/edit/editor.h"
#include "graph/passes/passes.h"
#include "runtime/ops/all.h"

namespace octavo::passes {
namespace {

// The strides of a node that reads only every so many pixels of `id`, from the first; else empty.
Ints SamplingOf(const Editor& editor, const Node& node, TensorId id) {
  if (node.frozen || node.attributes.is_open() || !node.op->traits.convolves ||
      node.inputs[0] != id || std::ranges::count(node.inputs, id) != 1)
    return {};
  const auto [rows, columns] = ops::ReadConvolution(editor.View(node)).window;
  const auto padding = editor.View(node).get(ops::kPadding);
  const bool samples = rows.taps == 1 && columns.taps == 1 &&
                       (rows.stride > 1 || columns.stride > 1) &&
                       std::ranges::count(padding, 0) == std::ssize(padding);
  return samples ? Ints{rows.stride, columns.stride} : Ints{};
}

// Whether the node that writes `id` could write just some of its pixels.
bool CanSample(const Editor& editor, TensorId id) {
  const Node* node = editor.Producer(id);
  if (node == nullptr || node->frozen || editor.IsOutput(id)) return false;
  if (node->op->traits.convolves) {
    const auto [rows, columns] = ops::ReadConvolution(editor.View(*node)).window;
    // A range found at run time depends on every pixel.
    return rows.stride == 1 && columns.stride == 1 && editor[id].type != DataType::kInt32;
  }
  return node->op->traits.arithmetic &&
         (editor[id].type == DataType::kFloat32 || !editor[id].quantization.empty()) &&
         std::ranges::all_of(node->inputs, [&](TensorId input) {
           return editor[input].kind == TensorKind::kActivation &&
                  editor[input].dims() == editor[id].dims();
         });
}

// "Same" padding depends on the stride, so it is spelt out first.
void SetStrides(const Editor& editor, Node& node, const Ints& strides) {
  if (editor.View(node).get(ops::kSamePadding)) {
    const auto [rows, columns] = ops::ReadConvolution(editor.View(node)).window;
    node.attributes.Erase(ops::kSamePadding);
    node.attributes.Set(ops::kPadding, Ints{rows.padding, rows.span() - 1 - rows.padding,
                                            columns.padding, columns.span() - 1 - columns.padding});
  }
  node.attributes.Set(ops::kStrides, strides);
}

void Sample(Editor& editor, TensorId last, const Ints& strides) {
  for (std::vector<TensorId> pending = {last}; !pending.empty();) {
    const TensorId id = pending.back();
    pending.pop_back();
    Node& node = *editor.Producer(id);
    if (node.op->traits.convolves) SetStrides(editor, node, strides);
    for (size_t i = 0; !node.op->traits.convolves && i < node.inputs.size(); ++i) {
      TensorId input = node.inputs[i];
      if (editor.Readers(input).size() == 1 && CanSample(editor, input)) {
        pending.push_back(input);
        continue;
      }
      editor.Insert(node, [&](Builder& builder) {
        builder.set_prefix(node.name + "/sampled" + std::to_string(i));
        input = builder.Add(ops::kMaxPool, {input},
                            {{ops::kWindowSize, Ints{1, 1}}, {ops::kStrides, strides}});
      });
      editor.SetInput(node, i, input);
    }
    Dims shape = editor[id].dims();
    for (const int axis : {0, 1}) shape[1 + axis] = CeilDivide(shape[1 + axis], strides[axis]);
    editor[id].SetDims(shape);
  }
}

}  // namespace

// Backward, so that a 1x1 convolution that was given a stride passes it on in turn.
void HoistStrides(Graph& graph) {
  Editor editor(graph);
  editor.ForEachBackward([&](Node& node) {
    if (!node.op->traits.convolves) return;
    const TensorId input = node.inputs[0];
    const Ints strides = SamplingOf(editor, node, input);
    const auto agrees = [&](const Node* other) {
      return SamplingOf(editor, *other, input) == strides;
    };
    if (strides.empty() || !CanSample(editor, input) ||
        !std::ranges::all_of(editor.Readers(input), agrees))
      return;
    for (Node* reader : editor.Readers(input)) reader->attributes.Set(ops::kStrides, Ints{1, 1});
    Sample(editor, input, strides);
  });
}

}  // namespace octavo::passes
