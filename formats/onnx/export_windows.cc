#include "formats/onnx/export_windows.h"

#include "formats/onnx/export_passes.h"
#include "graph/edit/layer.h"
#include "graph/ir/open_shapes.h"
#include "runtime/ops/all.h"

namespace octavo::onnx_export {
namespace {

// ONNX Runtime refuses dilations there, and lets the padding of a short window become negative.
bool SuitsAutoPad(const ops::WindowAxis& axis) {
  return axis.dilation == 1 && axis.taps >= axis.stride;
}

}  // namespace

Dims PaddingOf(const Graph& graph, const Node& node) {
  const GraphNode view(graph, node);
  if (!view.get(ops::kSamePadding))
    return view.has(ops::kPadding) ? node.attributes.dims(ops::kPadding) : Dims(Ints(4));
  const ops::Window window = WindowOf(view);
  Dims padding;
  for (const int i : {1, 2}) {
    const ops::WindowAxis& axis = i == 1 ? window.rows : window.columns;
    const Dim extent = graph[node.inputs[0]].dims()[i];
    const Dim total = axis.taps == 1 ? 0 : SamePadding(extent, axis.span(), axis.stride);
    padding.push_back(FloorDivide(total, 2));
    padding.push_back(total - padding.back());
  }
  return padding;
}

bool SpellOpenPadding(Builder& builder, Node& node) {
  Graph& graph = builder.graph();
  const GraphNode view(graph, node);
  const Dims padding = PaddingOf(graph, node);
  const auto [rows, columns] = WindowOf(view);
  if (!padding.is_open() ||
      (view.get(ops::kSamePadding) && SuitsAutoPad(rows) && SuitsAutoPad(columns)))
    return false;
  // Repeating the edge does not change a maximum.
  const Attributes attributes = {
      {ops::kAmounts, Dims{0, 0, padding[0], padding[1], padding[2], padding[3], 0, 0}},
      {ops::kPadMode, node.op == &ops::kMaxPool ? ops::PadMode::kEdge : ops::PadMode::kConstant}};
  const auto padded = [&](TensorId image) { return builder.Add(ops::kPad, {image}, attributes); };
  node.attributes.Erase(ops::kPadding);
  node.attributes.Erase(ops::kSamePadding);
  if (node.op != &ops::kAveragePool) {
    node.inputs[0] = padded(node.inputs[0]);
    builder.Append(node);
    return true;
  }
  // The padding does not count, so divide by each window's share of real cells.
  const auto average = [&](TensorId image) {
    return builder.Add(ops::kAveragePool, {padded(image)},
                       {{ops::kWindowSize, Ints{rows.taps, columns.taps}},
                        {ops::kStrides, Ints{rows.stride, columns.stride}}});
  };
  const Dims image = builder.dims(node.inputs[0]);
  const TensorId ones = builder.BroadcastTo(builder.Constant({}, {1}), {1, image[1], image[2], 1});
  const std::vector<TensorId> operands = {average(builder.Dequantized(node.inputs[0])),
                                          average(ones)};
  ComputeInFloat(builder, {node.name, &ops::kDiv, operands, node.outputs, ClampOnly(graph, node)},
                 0);
  return true;
}

}  // namespace octavo::onnx_export
