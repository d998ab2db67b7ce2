#include <algorithm>

#include "formats/tflite/translators.h"
#include "formats/tflite/vocabulary.h"

namespace octavo::tflite {
namespace {

bool IsSame(Padding padding) {
  if (padding == Padding::SAME || padding == Padding::VALID) return padding == Padding::SAME;
  throw Error("padding {} is neither SAME nor VALID", static_cast<int>(padding));
}

template <typename Options>
Attributes ReadWindow(const Options& options) {
  Attributes attributes{{ops::kStrides, Ints{options.stride_h(), options.stride_w()}}};
  if (IsSame(options.padding())) attributes.Set(ops::kSamePadding, true);
  return WithActivation(options.fused_activation_function(), attributes);
}

// The weights of a hybrid layer, whose data is float, in a form that the layer takes.
TensorId FilterFor(OperatorReader& reader, const octavo::Operator& op, TensorId data,
                   TensorId filter) {
  octavo::Tensor tensor = reader.graph()[filter];
  Quantization& quantization = tensor.quantization;
  if (reader.type(data) != DataType::kFloat32 || quantization.empty()) return filter;
  const int axis = op.rule.weight_axis;
  // The first converter called its signed weights uint8, and the kernels still read them as signed.
  if (tensor.type == DataType::kUInt8 && quantization.zero_points == Ints{0})
    tensor.type = DataType::kInt8;
  // They also take a list of scales to be for the output channels, whichever axis the file names.
  if (axis < tensor.shape.rank() && std::ssize(quantization.scales) == tensor.shape[axis] &&
      tensor.shape[axis] > 1)
    quantization.axis = axis;
  const bool fits = tensor.type != DataType::kUInt8 &&
                    (quantization.scales.size() == 1 || quantization.axis == axis);
  if (!fits) return reader.Dequantized(filter);
  const bool same =
      tensor.type == reader.type(filter) && quantization == reader.graph()[filter].quantization;
  return same || !tensor.is_constant() ? filter : reader.graph().AddTensor(std::move(tensor));
}

std::vector<TensorId> LayerOperands(OperatorReader& reader, const octavo::Operator& op) {
  std::vector<TensorId> operands = reader.inputs();
  const TensorId filter = FilterFor(reader, op, reader.input(0), reader.input(ops::kFilter));
  operands[ops::kFilter] = filter;
  return operands;
}

// The depth multiplier is not read: TensorFlow Lite too takes it from the shapes.
template <const octavo::Operator& kOperator, typename Options>
void Convolution(OperatorReader& reader) {
  const auto& options = reader.options<Options>();
  Attributes attributes = ReadWindow(options);
  attributes.Set(ops::kDilations, Ints{options.dilation_h_factor(), options.dilation_w_factor()});
  reader.Finish(kOperator, LayerOperands(reader, kOperator), attributes);
}

void TransposeConv(OperatorReader& reader) {
  const auto& options = reader.options<TransposeConvOptions>();
  const Dims size = reader.InputDims(0, "output shape");
  const Shape filter = reader.shape(reader.input(1));
  const Dims input = reader.dims(reader.input(2));
  if (size.size() != 4 || filter.rank() != 4 || input.rank() != 4) {
    throw Error("its output shape, filter and input must each have four axes");
  }
  const Ints strides = {options.stride_h(), options.stride_w()};
  Dims padding;
  for (const int axis : {1, 2}) {
    const Dim excess = (input[axis] - 1) * strides[axis - 1] + filter[axis] - size[axis];
    const Dim before = IsSame(options.padding()) ? FloorDivide(Max(excess, 0), 2) : 0;
    padding.insert(padding.end(), {before, excess - before});
  }
  const TensorId weights = FilterFor(reader, ops::kTransposeConv, reader.input(2), reader.input(1));
  reader.Finish(ops::kTransposeConv, {reader.input(2), weights, reader.optional_input(3)},
                WithActivation(options.fused_activation_function(),
                               {{ops::kStrides, strides}, {ops::kPadding, padding}}));
}

void FullyConnected(OperatorReader& reader) {
  const auto& options = reader.options<FullyConnectedOptions>();
  if (options.weights_format() != 0) throw Error("shuffled weights are not supported");
  Attributes attributes = WithActivation(options.fused_activation_function());
  if (options.keep_num_dims()) attributes.Set(ops::kKeepDims, true);
  reader.Finish(ops::kFullyConnected, LayerOperands(reader, ops::kFullyConnected), attributes);
}

void BatchMatMul(OperatorReader& reader) {
  const auto& options = reader.options<BatchMatMulOptions>();
  TensorId right = reader.input(1);
  if (reader.type(reader.input(0)) == DataType::kFloat32) right = reader.Dequantized(right);
  reader.Finish(ops::kMatMul, {reader.input(0), right},
                {{ops::kTransposed, Ints{options.adj_x(), options.adj_y()}}});
}

template <const octavo::Operator& kOperator>
void Pool(OperatorReader& reader) {
  const auto& options = reader.options<Pool2DOptions>();
  Attributes attributes = ReadWindow(options);
  attributes.Set(ops::kWindowSize, Ints{options.filter_height(), options.filter_width()});
  reader.Finish(kOperator, reader.inputs(), attributes);
}

void Reduce(OperatorReader& reader) {
  const TensorId input = reader.input(0);
  const octavo::Operator& op =
      *std::ranges::find(kReductions, reader.code(), &PlainOperator::code)->op;
  const Attributes attributes{
      {ops::kAxes, ResolveAxes(reader.ConstantInts(1, "axes"), reader.rank(input))},
      {ops::kKeepDims, Ints{reader.options<ReducerOptions>().keep_dims()}}};
  reader.Finish(op, {input}, attributes);
}

template <const octavo::Operator& kOperator>
void ArgExtreme(OperatorReader& reader) {
  const int axis = ResolveAxis(reader.ConstantInt(1, "axis"), reader.rank(reader.input(0)));
  reader.Finish(kOperator, {reader.input(0)}, {{ops::kAxis, axis}});
}

void TopK(OperatorReader& reader) {
  reader.Finish(ops::kTopK, {reader.input(0)}, {{ops::kCount, reader.InputDims(1, "k")}});
}

void CumulativeSum(OperatorReader& reader) {
  const auto& options = reader.options<CumsumOptions>();
  const int axis = ResolveAxis(reader.ConstantInt(1, "axis"), reader.rank(reader.input(0)));
  reader.Finish(ops::kCumulativeSum, {reader.input(0)},
                {{ops::kAxis, axis},
                 {ops::kExclusive, options.exclusive()},
                 {ops::kFromEnd, options.reverse()}});
}

template <const octavo::Operator& kOperator, typename Options>
void Resize(OperatorReader& reader) {
  const auto& options = reader.options<Options>();
  if (options.align_corners() && options.half_pixel_centers()) {
    throw Error("it has both align_corners and half_pixel_centers");
  }
  Attributes attributes{{ops::kSize, reader.InputDims(1, "size")}};
  if (options.align_corners() || options.half_pixel_centers()) {
    attributes.Set(ops::kCoordinates, options.align_corners() ? ops::Coordinates::kAlignCorners
                                                              : ops::Coordinates::kHalfPixel);
    if (&kOperator == &ops::kResizeNearest) {
      attributes.Set(ops::kRounding, ops::Rounding::kHalfUp);
    }
  }
  reader.Finish(kOperator, {reader.input(0)}, attributes);
}

}  // namespace

std::vector<Translator> LayerTranslators() {
  std::vector<Translator> translators = {
      {BuiltinOperator::ARG_MAX, ArgExtreme<ops::kArgMax>},
      {BuiltinOperator::ARG_MIN, ArgExtreme<ops::kArgMin>},
      {BuiltinOperator::AVERAGE_POOL_2D, Pool<ops::kAveragePool>},
      {BuiltinOperator::BATCH_MATMUL, BatchMatMul},
      {BuiltinOperator::CONV_2D, Convolution<ops::kConv, Conv2DOptions>},
      {BuiltinOperator::CUMSUM, CumulativeSum},
      {BuiltinOperator::DEPTHWISE_CONV_2D,
       Convolution<ops::kDepthwiseConv, DepthwiseConv2DOptions>},
      {BuiltinOperator::FULLY_CONNECTED, FullyConnected},
      {BuiltinOperator::MAX_POOL_2D, Pool<ops::kMaxPool>},
      {BuiltinOperator::RESIZE_BILINEAR, Resize<ops::kResizeBilinear, ResizeBilinearOptions>},
      {BuiltinOperator::RESIZE_NEAREST_NEIGHBOR,
       Resize<ops::kResizeNearest, ResizeNearestNeighborOptions>},
      {BuiltinOperator::TOPK_V2, TopK},
      {BuiltinOperator::TRANSPOSE_CONV, TransposeConv},
  };
  for (const PlainOperator& plain : kReductions) translators.push_back({plain.code, Reduce});
  return translators;
}

}  // namespace octavo::tflite
