#include <flatbuffers/flexbuffers.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "formats/tflite/exporters.h"
#include "graph/edit/layer.h"
#include "graph/ir/values.h"

namespace octavo::tflite {
namespace {

using enum DataType;

// The padding that gives this window at the present extents, if either does.
std::optional<Padding> PaddingOf(const ops::Window& window) {
  bool same = true;
  bool valid = true;
  for (const ops::WindowAxis& axis : {window.rows, window.columns}) {
    const int32_t excess = (axis.output - 1) * axis.stride + axis.span() - axis.input;
    same = same && axis.output == (axis.input - 1) / axis.stride + 1 &&
           axis.padding == std::max(excess, 0) / 2;
    valid = valid && axis.padding == 0 && excess <= 0;
  }
  return valid ? std::optional(Padding::VALID)
               : (same ? std::optional(Padding::SAME) : std::nullopt);
}

bool HasOpenSides(const ModelWriter& writer, const Node& node) {
  const Dims image = writer.dims(node.inputs[0]);
  return node.op != &ops::kFullyConnected && (image[1].is_open() || image[2].is_open());
}

// The same for a convolution or a pool, at all extents.
std::optional<Padding> PaddingOf(const ModelWriter& writer, const Node& node,
                                 const ops::Window& window) {
  if (!HasOpenSides(writer, node)) return PaddingOf(window);
  if (GraphNode(writer.graph(), node).get(ops::kSamePadding)) return Padding::SAME;
  const Dims padding = node.attributes.dims(ops::kPadding);
  if (padding.empty() || padding == Dims(4)) return Padding::VALID;
  // At a stride, theirs depends on the extent.
  if (padding.is_open() || window.rows.stride > 1 || window.columns.stride > 1) return {};
  return PaddingOf(window);
}

// `fill` is kNoTensor for real zero.
TensorId WritePadding(ModelWriter& writer, const Node& node, TensorId input,
                      const ops::Window& window, TensorId fill) {
  const Dims padding = node.attributes.dims(ops::kPadding);
  Dims shape = writer.dims(input);
  Dims amounts(8);
  for (const int i : {1, 2}) {
    const ops::WindowAxis& axis = i == 1 ? window.rows : window.columns;
    const int32_t reach = (axis.output - 1) * axis.stride + axis.span() - axis.input - axis.padding;
    amounts[2 * i] = shape[i].is_open() ? padding[2 * i - 2] : axis.padding;
    amounts[2 * i + 1] = shape[i].is_open() ? padding[2 * i - 1] : std::max(reach, 0);
    shape[i] = shape[i] + amounts[2 * i] + amounts[2 * i + 1];
  }
  std::vector<TensorId> inputs = {input, writer.Table({4, 2}, amounts)};
  if (fill != kNoTensor) inputs.push_back(fill);
  return writer.Write(fill == kNoTensor ? BuiltinOperator::PAD : BuiltinOperator::PADV2, inputs,
                      writer.Like(input, shape));
}

// A layer's operands as TensorFlow Lite wants them: always with a bias, and with float weights for
// float data.
struct Operands {
  Operands(ModelWriter& writer, const Node& node)
      : input(node.inputs[0]), filter(node.inputs[ops::kFilter]), bias(InputOf(node, ops::kBias)) {
    Graph& graph = writer.graph();
    if (ops::HasFloatSums(GraphNode(graph, node))) {
      SumInFloat(writer, node);
      return;
    }
    const DataType type = writer.type(input);
    if (writer.type(node.outputs[0]) == kInt32) throw Error("it has no ranges found at run time");
    if (writer.type(node.outputs[0]) != type || GraphNode(graph, node).has(ops::kFloatRatio)) {
      if (type != kFloat32)
        throw Error(ErrorKind::kUnsupported, "it has no layer with these types and this rounding");
    }
    if (type == kFloat32 && writer.type(filter) != kFloat32) DequantizeFilter(writer, node);
    if (!IsLayer(node)) return;
    const TensorView weights = graph.View(filter);
    if (weights.type == kInt16 || (type != kUInt8 && !graph[filter].quantization.is_symmetric()) ||
        (type == kUInt8 && weights.quantization.per_channel())) {
      throw Error(ErrorKind::kUnsupported, "it has no layer for {} weights quantized in this way",
                  Name(weights.type));
    }
    if (weights.type == kInt4 && (type != kInt8 || node.op == &ops::kTransposeConv))
      throw Error(ErrorKind::kUnsupported,
                  "it takes int4 weights only for int8 data, and not transposed");
    if (bias == kNoTensor) {
      const DataType wanted = type == kFloat32 ? kFloat32 : (type == kInt16 ? kInt64 : kInt32);
      const Shape shape = {writer.dims(node.outputs[0]).last().fixed()};
      bias = writer.Constant(wanted, shape, MakeData(Bytes(ByteSize(wanted, shape))));
    }
    if (type == kFloat32) return;
    if (type == kInt16 && writer.type(bias) == kInt32) bias_type = TensorType::INT32;
    if (!graph[bias].is_constant()) return;
    // It checks the scale that we never read.
    bias = graph.AddTensor(graph[bias]);
    graph[bias].quantization =
        QuantizationOfSums(graph[filter].quantization.scales, graph[input].quantization.scales[0]);
  }

  // Float sums: a float layer adds up the products of the codes, which is exact below 2^24.
  void SumInFloat(ModelWriter& writer, const Node& node) {
    const Quantization data = writer.graph()[input].quantization;
    const Quantization weights = writer.graph()[filter].quantization;
    TensorView integers = writer.graph().View(bias);
    if (!weights.is_symmetric() || !integers.is_constant())
      throw Error("it has no layer with float results for these weights and this bias");
    integers.quantization = {};
    bias = writer.Constant(Shape(integers.shape), ToReal(integers, integers.data));
    const TensorId codes = WriteCodesAsFloat(writer, input);
    input = WriteArithmetic(writer, BuiltinOperator::SUB, codes,
                            writer.Scalar(codes, data.zero_points[0]), writer.Like(codes));
    filter = WriteCodesAsFloat(writer, filter);
    Floats scales(writer.dims(node.outputs[0]).last().fixed());
    for (size_t c = 0; c < scales.size(); ++c)
      scales[c] = data.scales[0] * weights.scales[c % weights.scales.size()];
    channel_scales = writer.Constant({static_cast<int32_t>(scales.size())}, scales);
  }

  // With a scale for each channel, the layer takes the codes as its weights and its sums are
  // scaled. Its weights then stay a plain DEQUANTIZE, which delegates pack once.
  void DequantizeFilter(ModelWriter& writer, const Node& node) {
    const Quantization quantization = writer.graph()[filter].quantization;
    if (!IsLayer(node) || quantization.scales.size() <= 1 || !quantization.is_symmetric()) {
      filter = WriteDequantize(writer, filter, writer.Like(input, writer.dims(filter)));
      return;
    }
    filter = WriteCodesAsFloat(writer, filter);
    channel_scales =
        writer.Constant({writer.dims(node.outputs[0]).last().fixed()}, quantization.scales);
    bias_after_scales = std::exchange(bias, kNoTensor);
  }

  // As WriteClamped, for a layer.
  void Write(ModelWriter& writer, const Node& node,
             const std::function<void(TensorId, ActivationFunctionType)>& write_layer) const {
    WriteClamped(writer, node, true, [&](TensorId output, ActivationFunctionType activation) {
      if (channel_scales == kNoTensor) return write_layer(output, activation);
      const TensorId sums = writer.Like(output);
      write_layer(sums, ActivationFunctionType::NONE);
      if (bias_after_scales == kNoTensor) {
        WriteArithmetic(writer, BuiltinOperator::MUL, sums, channel_scales, output, activation);
        return;
      }
      const TensorId scaled =
          WriteArithmetic(writer, BuiltinOperator::MUL, sums, channel_scales, writer.Like(output));
      WriteArithmetic(writer, BuiltinOperator::ADD, scaled, bias_after_scales, output, activation);
    });
  }

  TensorId input;
  TensorId filter;
  TensorId bias;
  TensorType bias_type = TensorType::FLOAT32;  // Which stands for the default.
  TensorId channel_scales = kNoTensor;
  TensorId bias_after_scales = kNoTensor;
};

void MatMul(ModelWriter& writer, const Node& node);

// Integer kernels up to TensorFlow Lite 2.14 misread a result that is not a matrix.
void WriteFullyConnected(ModelWriter& writer, const Operands& operands, TensorId output,
                         ActivationFunctionType activation) {
  const Dims shape = writer.dims(output);
  const bool keep_dims = shape.rank() != 2 && writer.type(output) == kFloat32;
  const bool reshapes = shape.rank() != 2 && !keep_dims;
  const Dim rows = shape.elements(0, shape.rank() - 1);
  const TensorId result = writer.Write(
      BuiltinOperator::FULLY_CONNECTED, {operands.input, operands.filter, operands.bias},
      reshapes ? writer.Like(output, {rows, shape.last()}) : output,
      MakeOptions(CreateFullyConnectedOptions, activation, 0, keep_dims, false,
                  operands.bias_type));
  if (reshapes) writer.WriteReshape(result, output);
}

void WeightedSum(ModelWriter& writer, const Node& node) {
  const GraphNode view(writer.graph(), node);
  // Only its matrix product takes int8 weights with a zero point, as ONNX models can have.
  if (view.get(ops::kKeepDims) && view.input(0).shape.rank() > 1 &&
      !view.input(ops::kBias).present() && view.input(ops::kFilter).type == kInt8 &&
      !view.input(ops::kFilter).quantization.per_channel() &&
      view.input(ops::kFilter).zero_point() != 0) {
    Node product = node;
    product.op = &ops::kMatMul;
    product.attributes.Set(ops::kTransposed, Ints{0, 1});
    return MatMul(writer, product);
  }
  const ops::Convolution shape = ops::ReadConvolution(view);
  const ops::WindowAxis rows = shape.window.rows;
  const ops::WindowAxis columns = shape.window.columns;
  Operands operands(writer, node);
  const bool depthwise = node.op == &ops::kDepthwiseConv;
  if (depthwise && operands.bias_type == TensorType::INT32)
    throw Error(ErrorKind::kUnsupported,
                "its int16 depthwise convolution takes only an int64 bias");
  const std::optional<Padding> given = PaddingOf(writer, node, shape.window);
  if (!given) operands.input = WritePadding(writer, node, operands.input, shape.window, kNoTensor);
  const Padding padding = given.value_or(Padding::VALID);
  operands.Write(writer, node, [&](TensorId output, ActivationFunctionType activation) {
    const std::vector inputs = {operands.input, operands.filter, operands.bias};
    if (node.op == &ops::kFullyConnected) {
      WriteFullyConnected(writer, operands, output, activation);
    } else if (depthwise) {
      writer.Write(BuiltinOperator::DEPTHWISE_CONV_2D, inputs, output,
                   MakeOptions(CreateDepthwiseConv2DOptions, padding, columns.stride, rows.stride,
                               shape.group_outputs(), activation, columns.dilation, rows.dilation));
    } else {
      writer.Write(BuiltinOperator::CONV_2D, inputs, output,
                   MakeOptions(CreateConv2DOptions, padding, columns.stride, rows.stride,
                               activation, columns.dilation, rows.dilation, operands.bias_type));
    }
  });
}

// Where its padding is neither of theirs, it gives the whole result and a slice crops that.
void TransposeConv(ModelWriter& writer, const Node& node) {
  const ops::Convolution shape = ops::ReadTransposeConv(GraphNode(writer.graph(), node));
  const ops::WindowAxis rows = shape.window.rows;
  const ops::WindowAxis columns = shape.window.columns;
  if (shape.groups != 1 || rows.dilation != 1 || columns.dilation != 1)
    throw Error("its transposed convolution has no groups or dilation");
  Operands operands(writer, node);
  // TensorFlow Lite Micro would read this bias as int64. It has no TILE, and so refuses the file.
  if (operands.bias_type == TensorType::INT32 && !writer.is_for_micro()) {
    writer.graph()[operands.bias].quantization = {};
    operands.bias = writer.Write(BuiltinOperator::TILE, {operands.bias, writer.Vector({1})},
                                 writer.Like(operands.bias));
  }
  // Its geometry repeats with the stride, unless the padding itself is open.
  if (node.attributes.is_open()) throw Error(ErrorKind::kOpenShape, "its padding is open");
  const std::optional<Padding> padding = PaddingOf(shape.window);
  operands.Write(writer, node, [&](TensorId output, ActivationFunctionType activation) {
    Dims whole = writer.dims(output);
    for (int i = 1; !padding && i < 3; ++i) {
      const ops::WindowAxis& axis = i == 1 ? rows : columns;
      const int32_t reach = (axis.output - 1) * axis.stride + axis.taps;
      whole[i] = whole[i] + (std::max(reach, axis.padding + axis.input) - axis.input);
    }
    const TensorId result =
        writer.Write(BuiltinOperator::TRANSPOSE_CONV,
                     {writer.Vector(whole), operands.filter, operands.input, operands.bias},
                     padding ? output : writer.Like(output, whole),
                     MakeOptions(CreateTransposeConvOptions, padding.value_or(Padding::VALID),
                                 columns.stride, rows.stride, activation, operands.bias_type));
    if (padding) return;
    writer.Write(BuiltinOperator::SLICE,
                 {result, writer.Vector({0, rows.padding, columns.padding, 0}),
                  writer.Vector(writer.dims(output))},
                 output);
  });
}

void MatMul(ModelWriter& writer, const Node& node) {
  RefuseTypes(writer, node, {kUInt8});
  const Operands operands(writer, node);
  if (writer.type(operands.filter) != writer.type(operands.input))
    throw Error(ErrorKind::kUnsupported, "its matrix product takes two operands of one type");
  if (writer.rank(node.outputs[0]) > 5) throw Error("its matrix product has at most five axes");
  const GraphNode view(writer.graph(), node);
  WriteClamped(writer, node, false, [&](TensorId output, ActivationFunctionType) {
    writer.Write(BuiltinOperator::BATCH_MATMUL, {operands.input, operands.filter}, output,
                 MakeOptions(CreateBatchMatMulOptions, IsTransposed(view, ops::kLeft),
                             IsTransposed(view, ops::kRight)));
  });
}

void Pool(ModelWriter& writer, const Node& node) {
  const ops::Window window = ops::ReadPool(GraphNode(writer.graph(), node)).window;
  const bool average = node.op == &ops::kAveragePool;
  const std::optional<Padding> padding = PaddingOf(writer, node, window);
  if (node.attributes.dims(ops::kWindowSize).is_open())
    throw Error(ErrorKind::kOpenShape, "its window is open");
  if (!padding && average) throw Error("its average pool has only SAME and VALID padding");
  const TensorId input = padding ? node.inputs[0]
                                 : WritePadding(writer, node, node.inputs[0], window,
                                                writer.Scalar(node.inputs[0], -INFINITY));
  WriteClamped(writer, node, true, [&](TensorId output, ActivationFunctionType activation) {
    writer.Write(
        average ? BuiltinOperator::AVERAGE_POOL_2D : BuiltinOperator::MAX_POOL_2D, {input}, output,
        MakeOptions(CreatePool2DOptions, padding.value_or(Padding::VALID), window.columns.stride,
                    window.rows.stride, window.columns.taps, window.rows.taps, activation));
  });
}

void Reduce(ModelWriter& writer, const Node& node) {
  const GraphNode view(writer.graph(), node);
  BuiltinOperator code = std::ranges::find(kReductions, node.op, &PlainOperator::op)->code;
  if (writer.type(node.inputs[0]) == kBool)
    code = node.op == &ops::kReduceMax ? BuiltinOperator::REDUCE_ANY : BuiltinOperator::REDUCE_ALL;
  if (node.op == &ops::kSum) RefuseTypes(writer, node, {kInt16});  // Theirs wraps around.
  const auto axes = view.get(ops::kAxes);
  writer.Write(code, {node.inputs[0], writer.Vector({axes.begin(), axes.end()})}, node.outputs[0],
               MakeOptions(CreateReducerOptions, view.get(ops::kKeepDims)));
}

void ArgExtreme(ModelWriter& writer, const Node& node) {
  RefuseTypes(writer, node, {kInt16, kInt64});
  const TensorType type = TypeOf(writer.type(node.outputs[0]));
  const bool largest = node.op == &ops::kArgMax;
  writer.Write(
      largest ? BuiltinOperator::ARG_MAX : BuiltinOperator::ARG_MIN,
      {node.inputs[0], writer.Vector({GraphNode(writer.graph(), node).get(ops::kAxis)})},
      node.outputs[0],
      largest ? MakeOptions(CreateArgMaxOptions, type) : MakeOptions(CreateArgMinOptions, type));
}

void TopK(ModelWriter& writer, const Node& node) {
  writer.Write({BuiltinOperator::TOPK_V2,
                {node.inputs[0], writer.Table({}, {writer.dims(node.outputs[0]).last()})},
                node.outputs});
}

void CumulativeSum(ModelWriter& writer, const Node& node) {
  const GraphNode view(writer.graph(), node);
  writer.Write(
      BuiltinOperator::CUMSUM, {node.inputs[0], writer.Vector({view.get(ops::kAxis)})},
      node.outputs[0],
      MakeOptions(CreateCumsumOptions, view.get(ops::kExclusive), view.get(ops::kFromEnd)));
}

void Detection(ModelWriter& writer, const Node& node) {
  const GraphNode view(writer.graph(), node);
  const auto limits = view.get(ops::kLimits);
  flexbuffers::Builder options;
  options.Map([&] {
    options.Int("num_classes", limits[0]);
    options.Int("max_detections", limits[1]);
    options.Int("max_classes_per_detection", limits[2]);
    options.Int("detections_per_class", std::max(limits[3], 1));
    options.Bool("use_regular_nms", limits[3] > 0);
    options.Float("nms_score_threshold", view.get(ops::kThresholds)[0]);
    options.Float("nms_iou_threshold", view.get(ops::kThresholds)[1]);
    for (int i = 0; i < 4; ++i)
      options.Float(fmt::format("{}_scale", "yxhw"[i]).c_str(), view.get(ops::kBoxScales)[i]);
  });
  options.Finish();
  writer.Write({BuiltinOperator::CUSTOM, node.inputs, node.outputs, {}, {}, options.GetBuffer()});
}

}  // namespace

std::vector<Exporter> LayerExporters() {
  return {{&ops::kWeightedSumFamily, WeightedSum},
          {&ops::kTransposeConvFamily, TransposeConv},
          {&ops::kMatMulFamily, MatMul},
          {&ops::kPoolFamily, Pool},
          {&ops::kReduceFamily, Reduce},
          {&ops::kArgExtremeFamily, ArgExtreme},
          {&ops::kTopKFamily, TopK},
          {&ops::kCumulativeSumFamily, CumulativeSum},
          {&ops::kDetectionFamily, Detection}};
}

}  // namespace octavo::tflite
