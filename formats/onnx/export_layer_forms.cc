// ONNX Runtime has integer kernels for a Conv that rounds its result, and for a Gemm that may not.
// These rewrites bring other layers to one of the two, and images to ONNX's layout.

#include <algorithm>
#include <utility>

#include "formats/onnx/export_constants.h"
#include "formats/onnx/export_passes.h"
#include "formats/onnx/export_windows.h"
#include "formats/onnx/exporters.h"
#include "graph/edit/layer.h"
#include "graph/ir/check.h"
#include "graph/passes/passes.h"

namespace octavo::onnx_export {
namespace {

using enum DataType;

bool HasByteOperands(const Graph& graph, const Node& node) {
  const Tensor& data = graph[node.inputs[ops::kData]];
  const TensorId bias = InputOf(node, ops::kBias);
  return !data.quantization.empty() && ElementBits(data.type) == 8 &&
         HasConstantWeights(graph, node) && (bias == kNoTensor || graph[bias].type == kInt32);
}

// Each channel's scale and zero point, `times` times in a row.
void RepeatChannels(Quantization& quantization, int32_t times) {
  const auto repeat = [&](auto& values) {
    if (values.size() <= 1) return;
    for (const auto value : std::exchange(values, {})) values.insert(values.end(), times, value);
  };
  repeat(quantization.scales);
  repeat(quantization.zero_points);
}

// One axis of a transposed convolution, as a plain one. Output q * stride + p is the sum over j of
// input q - j times the weight j * stride + p places into the window, so each phase p is a channel.
struct Phases {
  Phases(const ops::WindowAxis& own, int32_t crop_before, int32_t crop_after)
      : axis(own),
        taps(axis.stride == 1 ? axis.taps : (axis.span() - 1) / axis.stride + 1),
        dilation(axis.stride == 1 ? axis.dilation : 1) {
    const int32_t reach = (taps - 1) * dilation;
    // The convolution's last results lie this far past the crop.
    const int32_t surplus = (reach + 1) * axis.stride - axis.span() + crop_after;
    before = reach - std::min(crop_before / axis.stride, reach);
    after = std::max(reach - static_cast<int32_t>(FloorDivide(surplus, axis.stride).value()), 0);
    first = crop_before - (reach - before) * axis.stride;
  }

  // The source's tap, or -1 where it has none.
  int32_t Source(int32_t tap, int32_t phase) const {
    const int32_t place = (taps - 1 - tap) * dilation * axis.stride + phase;
    return place < axis.span() && place % axis.dilation == 0 ? place / axis.dilation : -1;
  }

  ops::WindowAxis axis;
  int32_t taps;
  int32_t dilation;
  int32_t before = 0;
  int32_t after = 0;
  int32_t first = 0;  // Of the interleaved results, the first that is wanted.
};

bool TransposeConvToConv(Builder& builder, Node& node) {
  Graph& graph = builder.graph();
  if (node.op != &ops::kTransposeConv || !HasByteOperands(graph, node)) return false;
  const Tensor filter = graph[node.inputs[ops::kFilter]];
  if (node.attributes.is_open() || !filter.quantization.is_symmetric()) return false;
  const ops::Convolution shape = ops::ReadTransposeConv(GraphNode(graph, node));
  const Ints crop = ListOf(node, ops::kPadding, Ints(4));
  const Phases rows(shape.window.rows, crop[0], crop[1]);
  const Phases columns(shape.window.columns, crop[2], crop[3]);
  const int32_t down = rows.axis.stride;
  const int32_t across = columns.axis.stride;
  const int32_t phases = down * across;
  const int32_t outputs = filter.shape[0] * phases;

  Tensor weights = Rearrange(
      filter, {outputs, rows.taps, columns.taps, filter.shape[3]}, 0, [&](const Ints& at) {
        const int32_t row = rows.Source(at[1], at[0] % phases / across);
        const int32_t column = columns.Source(at[2], at[0] % across);
        return row < 0 || column < 0 ? -1 : shape.FilterIndex(at[0] / phases, row, column, at[3]);
      });
  RepeatChannels(weights.quantization, phases);
  Node conv{node.name,
            &ops::kConv,
            {node.inputs[ops::kData], graph.AddTensor(weights)},
            node.outputs,
            ClampOnly(graph, node)};
  if (const TensorId id = InputOf(node, ops::kBias); id != kNoTensor) {
    Tensor bias =
        Rearrange(graph[id], {outputs}, 0, [&](const Ints& at) { return at[0] / phases; });
    RepeatChannels(bias.quantization, phases);
    conv.inputs.push_back(graph.AddTensor(bias));
  }
  conv.attributes.Set(ops::kDilations, Ints{rows.dilation, columns.dilation});
  conv.attributes.Set(ops::kPadding, Ints{rows.before, rows.after, columns.before, columns.after});

  TensorId image = AppendWithNewOutput(builder, conv);
  const Dims dims = builder.dims(image);
  if (phases > 1) {
    image = builder.Reshape(image, {dims[0], dims[1], dims[2], filter.shape[0], down, across});
    image = builder.Reshape(builder.Transpose(image, {0, 1, 4, 2, 5, 3}),
                            {dims[0], dims[1] * down, dims[2] * across, filter.shape[0]});
  }
  const Dims wanted = builder.dims(node.outputs[0]);
  builder.Slice(image,
                {0, INT32_MAX, 1, rows.first, rows.first + wanted[1], 1, columns.first,
                 columns.first + wanted[2], 1, 0, INT32_MAX, 1},
                node.outputs[0]);
  return true;
}

// Replaces an axis by two: the window's positions, and its taps.
TensorId GatherWindows(Builder& builder, TensorId image, int axis, const ops::WindowAxis& window,
                       const Dim& positions) {
  if (window.taps == 1 && window.stride == 1)
    return builder.Reshape(image, WithAxis(builder.dims(image), axis + 1));
  const auto steps = [&](const Dim& count, int32_t step) {
    const auto number = [&](int32_t value) { return builder.Extents(kInt32, {}, Ints{value}); };
    return builder.Add(ops::kArange, {number(0), number(step)}, {{ops::kCount, Dims{count}}});
  };
  const TensorId starts = builder.Reshape(steps(positions, window.stride), {positions, 1});
  const TensorId indices = builder.Add(ops::kAdd, {starts, steps(window.taps, window.dilation)});
  return builder.Add(ops::kGather, {image, indices}, {{ops::kAxis, axis}});
}

// A convolution from bytes to a wider type, as a fully connected layer on its patches.
bool ConvToFullyConnected(Builder& builder, Node& node) {
  Graph& graph = builder.graph();
  const GraphNode view(graph, node);
  if (node.op != &ops::kConv || !HasByteOperands(graph, node) ||
      ElementBits(view.output(0).type) == 8)
    return false;
  const ops::Convolution shape = ops::ReadConvolution(view);
  if (shape.groups > 1) return false;
  const ops::WindowAxis axes[] = {shape.window.rows, shape.window.columns};
  const Dims to = builder.dims(node.outputs[0]);
  const Dims padding = PaddingOf(graph, node);
  const Dims amounts = {0, 0, padding[0], padding[1], padding[2], padding[3], 0, 0};
  TensorId patches = builder.Add(ops::kPad, {node.inputs[ops::kData]}, {{ops::kAmounts, amounts}});
  for (const int i : {1, 0}) patches = GatherWindows(builder, patches, 1 + i, axes[i], to[1 + i]);
  Tensor filter = graph[node.inputs[ops::kFilter]];
  filter.shape = {shape.output_channels, shape.depth()};
  node.op = &ops::kFullyConnected;
  node.inputs[ops::kData] = builder.Transpose(patches, {0, 1, 3, 2, 4, 5});
  node.inputs[ops::kFilter] = graph.AddTensor(filter);
  node.attributes = ClampOnly(graph, node);
  builder.Reshape(AppendWithNewOutput(builder, node), to, node.outputs[0]);
  return true;
}

// A Gemm takes only matrices.
bool FlattenRows(Builder& builder, Node& node) {
  if (node.op != &ops::kFullyConnected) return false;
  const Dims result = builder.dims(node.outputs[0]);
  const Dims matrix = {result.elements(0, result.rank() - 1),
                       builder.dims(node.inputs[ops::kFilter])[1]};
  if (builder.dims(node.inputs[ops::kData]) == matrix) return false;
  node.inputs[ops::kData] = builder.Reshape(node.inputs[ops::kData], matrix);
  builder.Reshape(AppendWithNewOutput(builder, node), result, node.outputs[0]);
  return true;
}

TensorId Relabel(Builder& builder, TensorId id, const Ints& permutation) {
  const TensorId result = builder.TemporaryLike(id);
  Node node{
      builder.graph()[result].name, &kRelabel, {id}, {result}, {{ops::kPermutation, permutation}}};
  InferShapes(builder.graph(), node);
  builder.graph().nodes.push_back(std::move(node));
  return result;
}

bool WrapInTransposes(Builder& builder, Node& node) {
  const Family* family = node.op->family;
  if (!node.op->traits.convolves && family != &ops::kTransposeConvFamily &&
      family != &ops::kPoolFamily && family != &ops::kResizeFamily)
    return false;
  const Ints to_first = {0, 3, 1, 2};
  const Ints to_last = {0, 2, 3, 1};
  node.inputs[0] = Relabel(builder, builder.Transpose(node.inputs[0], to_first), to_last);
  const TensorId result = AppendWithNewOutput(builder, node);
  builder.graph()[result].name = builder.graph()[node.outputs[0]].name;
  builder.Transpose(Relabel(builder, result, to_first), to_last, node.outputs[0]);
  return true;
}

}  // namespace

void ChooseLayerForms(Graph& graph, Codes codes) {
  if (codes != Codes::kSymmetric) {
    RewriteNodes(graph, TransposeConvToConv);
    RewriteNodes(graph, ConvToFullyConnected);
  }
  RewriteNodes(graph, FlattenRows);
}

void UseChannelsFirst(Graph& graph) {
  passes::RemoveIdentities(graph);
  RewriteNodes(graph, WrapInTransposes);
  passes::SinkTransposes(graph);
  passes::RemoveDeadNodes(graph);
}

}  // namespace octavo::onnx_export
