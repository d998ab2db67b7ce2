// Layers and pools. Their images are channels-first here: see UseChannelsFirst.

#include <algorithm>
#include <utility>

#include "formats/onnx/export_windows.h"
#include "formats/onnx/exporters.h"
#include "graph/edit/layer.h"

namespace octavo::onnx_export {
namespace {

using enum DataType;

// Without VNNI, ONNX Runtime adds pairs of uint8 x int8 products in 16 bits, which saturate. It
// does not for uint8 weights, nor in its depthwise kernels.
bool MaySaturate(const Writer& writer, const Node& node) {
  const GraphNode view = writer.View(node);
  const TensorView data = view.input(ops::kData);
  const TensorView filter = view.input(ops::kFilter);
  return writer.codes() == Codes::kUnsigned && data.is_quantized() && data.type != kInt16 &&
         filter.type == kInt8 &&
         !(node.op == &ops::kDepthwiseConv && filter.shape.last() == data.shape.last());
}

Value Filter(Writer& writer, const Node& node, const Ints& permutation) {
  const TensorId id = node.inputs[ops::kFilter];
  if (!writer.graph()[id].is_constant()) {
    if (std::ranges::is_sorted(permutation)) return writer.Operand(id);
    return writer.Rounded(id, writer.Add("Transpose", {writer.Real(id)}, {{"perm", permutation}}));
  }
  return writer.Weights(id, permutation, MaySaturate(writer, node));
}

// For integer data, in int32 at the scale of the sums, as integer kernels take it.
Value Bias(Writer& writer, const Node& node) {
  const TensorId id = InputOf(node, ops::kBias);
  if (id == kNoTensor) return kNoValue;
  const Graph& graph = writer.graph();
  const Quantization& data = graph[node.inputs[ops::kData]].quantization;
  if (data.empty()) return writer.Real(id);
  Tensor bias = graph[id];
  bias.quantization =
      QuantizationOfSums(graph[node.inputs[ops::kFilter]].quantization.scales, data.scales[0]);
  const Floats& scales = bias.quantization.scales;
  const Shape shape{static_cast<int32_t>(scales.size())};
  if (!bias.is_constant()) {
    return writer.Add("Mul", {writer.Cast(writer.Stored(id), kFloat32),
                              writer.Constant(kFloat32, shape, MakeData(scales))});
  }
  const std::vector<int64_t> codes = VisitType(bias.type, [&]<typename T>(T) {
    return std::vector<int64_t>(bias.values<T>().begin(), bias.values<T>().end());
  });
  const auto fits = [](int64_t code) { return std::in_range<int32_t>(code); };
  if (writer.codes() != Codes::kSymmetric && std::ranges::all_of(codes, fits)) {
    bias.type = kInt32;
    bias.data = MakeData(Ints(codes.begin(), codes.end()));
    return writer.Literal(bias);
  }
  Floats real;
  for (const int64_t code : codes)
    real.push_back(static_cast<float>(code) * scales[real.size() % scales.size()]);
  return writer.Constant({.name = bias.name, .shape = bias.shape, .data = MakeData(real)});
}

// The options of a node's sliding window. Only SAME padding may still follow an open axis.
Options WindowOptions(const Writer& writer, const Node& node) {
  const auto [rows, columns] = WindowOf(writer.View(node));
  Options options = {{"kernel_shape", Ints{rows.taps, columns.taps}},
                     {"strides", Ints{rows.stride, columns.stride}}};
  if (rows.dilation != 1 || columns.dilation != 1)
    options["dilations"] = Ints{rows.dilation, columns.dilation};
  const Dims padding = PaddingOf(writer.graph(), node);
  if (padding.is_open()) {
    options["auto_pad"] = "SAME_UPPER";
    return options;
  }
  Ints pads = Dims{padding[0], padding[2], padding[1], padding[3]}.values();
  if (node.op->family == &ops::kPoolFamily) {
    // No window reaches further, and ONNX Runtime refuses padding as long as the window.
    pads[2] = std::min(pads[2], rows.taps - 1);
    pads[3] = std::min(pads[3], columns.taps - 1);
  }
  options["pads"] = pads;
  return options;
}

void WeightedSum(Writer& writer, const Node& node) {
  const Value data = writer.Operand(node.inputs[ops::kData]);
  if (node.op == &ops::kFullyConnected) {
    const Values operands = {data, Filter(writer, node, {0, 1}), Bias(writer, node)};
    return writer.SetReal(node, writer.Add("Gemm", operands, {{"transB", 1}}));
  }
  Options options = WindowOptions(writer, node);
  options["group"] = ops::ReadConvolution(writer.View(node)).groups;
  const Value filter =
      Filter(writer, node, node.op == &ops::kConv ? Ints{0, 3, 1, 2} : Ints{3, 0, 1, 2});
  writer.SetReal(node, writer.Add("Conv", {data, filter, Bias(writer, node)}, options));
}

// ONNX's filter is [inputs, outputs per group, height, width].
Value TransposedFilter(Writer& writer, const Node& node, const ops::Convolution& shape) {
  if (shape.groups == 1) return Filter(writer, node, {3, 0, 1, 2});
  // No axis of that has the output channels, so their scales apply first.
  const int32_t rows = shape.window.rows.taps;
  const int32_t columns = shape.window.columns.taps;
  const Value split = writer.Add(
      "Reshape", {Filter(writer, node, {0, 1, 2, 3}),
                  writer.Vector(Ints{shape.groups, -1, rows, columns, shape.group_inputs()})});
  return writer.Add("Reshape", {writer.Add("Transpose", {split}, {{"perm", Ints{0, 4, 1, 2, 3}}}),
                                writer.Vector(Ints{shape.input_channels, -1, rows, columns})});
}

void TransposeConv(Writer& writer, const Node& node) {
  const ops::Convolution shape = ops::ReadTransposeConv(writer.View(node));
  const Ints strides = ListOf(node, ops::kStrides, {1, 1});
  const Ints padding = ListOf(node, ops::kPadding, Ints(4));
  const Ints extra = {std::max(-padding[1], 0), std::max(-padding[3], 0)};
  Options options = {
      {"strides", strides},
      {"dilations", ListOf(node, ops::kDilations, {1, 1})},
      {"group", shape.groups},
      {"pads", Ints{padding[0], padding[2], padding[1] + extra[0], padding[3] + extra[1]}}};
  const Value data = writer.Operand(node.inputs[ops::kData]);
  const Value filter = TransposedFilter(writer, node, shape);
  const Value bias = Bias(writer, node);
  if (extra[0] < strides[0] && extra[1] < strides[1]) {
    options["output_padding"] = extra;
    return writer.SetReal(node, writer.Add("ConvTranspose", {data, filter, bias}, options));
  }
  const Value sums = writer.Add("Pad", {writer.Add("ConvTranspose", {data, filter}, options),
                                        writer.Vector(Ints{0, 0, 0, 0, 0, 0, extra[0], extra[1]})});
  if (bias == kNoValue) return writer.SetReal(node, sums);
  const Value column = writer.Add("Reshape", {bias, writer.Vector(Ints{-1, 1, 1})});
  writer.SetReal(node, writer.Add("Add", {sums, column}));
}

// Neither side is transposed any more.
void MatMul(Writer& writer, const Node& node) {
  const Ints order = AxesBetween(0, writer.graph()[node.inputs[ops::kRight]].shape.rank());
  writer.SetReal(
      node, writer.Add("MatMul", {writer.Operand(node.inputs[0]), Filter(writer, node, order)}));
}

void Pool(Writer& writer, const Node& node) {
  const Options options = WindowOptions(writer, node);
  writer.SetReal(node, writer.Add(node.op == &ops::kMaxPool ? "MaxPool" : "AveragePool",
                                  {writer.Real(node.inputs[0])}, options));
}

}  // namespace

std::vector<Exporter> LayerExporters() {
  return {{&ops::kWeightedSumFamily, WeightedSum},
          {&ops::kTransposeConvFamily, TransposeConv},
          {&ops::kMatMulFamily, MatMul},
          {&ops::kPoolFamily, Pool}};
}

}  // namespace octavo::onnx_export
