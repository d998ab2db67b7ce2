// Convolutions and matrix products.

#include <algorithm>
#include <array>
#include <utility>

#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

std::vector<TensorId> WithBias(std::vector<TensorId> operands, TensorId bias) {
  if (bias != kNoTensor) operands.push_back(bias);
  return operands;
}

// The extents of a filter along the input's spatial axes.
Ints ReadTaps(NodeReader& node, TensorId input, TensorId filter) {
  const Shape shape = node.shape(filter);
  const Ints stated = node.IntList("kernel_shape");
  if (std::cmp_not_equal(shape.rank(), 2 + SpatialAxes(node, input)) ||
      (!stated.empty() && stated != Ints(shape.begin() + 2, shape.end()))) {
    throw Error("a filter of shape {} does not fit the input or 'kernel_shape'", ToString(shape));
  }
  return {shape.begin() + 2, shape.end()};
}

[[noreturn]] void ThrowWrongChannels(const Shape& filter, int32_t groups, int32_t channels) {
  throw Error("a filter of shape {} in {} groups cannot take {} channels", ToString(filter), groups,
              channels);
}

// A convolution of a volume is one of each plane, with the planes that it reads as its channels.
// From taps of [batch, depth, height, width, channels], this gives the images
// [batch * depth, height, width, groups * taps * channels per group].
TensorId StackPlanes(NodeReader& node, std::vector<TensorId> taps, int32_t groups) {
  const Dims shape = node.dims(taps[0]);
  const Dims image = {shape[0] * shape[1], shape[2], shape[3], shape[4] * taps.size()};
  for (size_t i = 0; i < taps.size() && groups > 1; ++i)
    taps[i] = node.Reshape(taps[i], {image[0], image[1], image[2], groups, -1});
  return node.Reshape(node.Concat(std::move(taps), -1), image);
}

// Back to ONNX's layout, for the result of a convolution of `input`.
TensorId FromPlanes(NodeReader& node, TensorId images, TensorId input, const Dim& depth) {
  if (node.rank(input) < 5) return node.FromImage(images, node.rank(input));
  const Dims shape = node.dims(images);
  return node.ChannelsFirst(
      node.Reshape(images, {node.dims(input)[0], depth, shape[1], shape[2], shape[3]}));
}

void TranslateConv(NodeReader& node) {
  const std::array inputs = {node.Input(0), node.Input(1), node.OptionalInput(2)};
  node.SetOutput(Convolve(node, inputs[0], inputs[1], inputs[2]));
}

// Along the depth, a transposed convolution is a plain one with its taps in reverse, on an input
// with zeros between its planes.
std::vector<TensorId> TransposedTaps(NodeReader& node, TensorId volume, const Slide& slide) {
  Dims shape = node.dims(volume);
  const TensorId spaced =
      PadAxis(node, node.Reshape(volume, WithAxis(shape, 2)), 2, 0, slide.stride - 1);
  shape[1] = shape[1] * slide.stride;
  std::vector<TensorId> taps = Taps(node, node.Reshape(spaced, shape), 1,
                                    {.taps = slide.taps,
                                     .dilation = slide.dilation,
                                     .before = slide.span() - 1 - slide.before,
                                     .after = slide.span() - slide.stride - slide.after});
  std::ranges::reverse(taps);
  return taps;
}

// The window's padding is cropped from the full result.
TensorId ConvolveTransposed(NodeReader& node, TensorId input, TensorId filter, TensorId bias,
                            const Window& window, int32_t groups) {
  const Shape stored = node.shape(filter);
  const int32_t channels = node.dims(input)[1].fixed();
  if (groups < 1 || stored[0] % groups != 0 || stored[0] != channels)
    ThrowWrongChannels(stored, groups, channels);
  TensorId image = kNoTensor;
  Dim depth = 1;
  if (node.rank(input) == 5) {
    const std::vector<TensorId> taps =
        TransposedTaps(node, node.ChannelsLast(input), window.slides[0]);
    depth = node.dims(taps[0])[1];
    image = StackPlanes(node, taps, groups);
    filter = node.Reshape(filter, {groups, -1, stored[1], stored[2], stored[3], stored[4]});
    filter = node.MoveAxis(filter, 3, 1);
  } else {
    image = node.ToImage(input);
  }
  const Ints plane = window.PlaneTaps();
  if (node.rank(filter) != 4) filter = node.Reshape(filter, {-1, stored[1], plane[0], plane[1]});
  if (groups == 1) {
    filter = node.Transpose(filter, {1, 2, 3, 0});
  } else {
    const int32_t inputs = node.shape(filter)[0] / groups;
    filter = node.Reshape(filter, {groups, inputs, stored[1], plane[0], plane[1]});
    filter =
        node.Reshape(node.Transpose(filter, {0, 2, 3, 4, 1}), {-1, plane[0], plane[1], inputs});
  }
  const TensorId result =
      node.Add(ops::kTransposeConv, WithBias({image, filter}, bias), window.PlaneAttributes());
  return FromPlanes(node, result, input, depth);
}

void TranslateConvTranspose(NodeReader& node) {
  const std::array inputs = {node.Input(0), node.Input(1), node.OptionalInput(2)};
  Window window(node, ReadTaps(node, inputs[0], inputs[1]));
  const size_t axes = window.slides.size();
  const Ints extra = Spatial("output_padding", node.IntList("output_padding"), axes, 0);
  Ints wanted = node.IntList("output_shape");
  if (wanted.size() == axes + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  wanted = Spatial("output_shape", wanted, axes, 1);
  for (size_t axis = 0; axis < axes; ++axis) {
    Slide& slide = window.slides[axis];
    const Dim extent = node.dims(inputs[0])[2 + axis];
    const Dim full = (extent - 1) * slide.stride + slide.span() + extra[axis];
    if (node.Has("output_shape")) {
      window.SharePadding(axis, full - wanted[axis]);
    } else if (window.same()) {
      window.SharePadding(axis, full - extent * slide.stride);
    }
    slide.after = slide.after - extra[axis];
  }
  node.SetOutput(
      ConvolveTransposed(node, inputs[0], inputs[1], inputs[2], window, node.Int("group", 1)));
}

// Adds up overlapping blocks, as does a transposed convolution with a channel for each tap.
void TranslateCol2Im(NodeReader& node) {
  const TensorId columns = node.Input(0);
  ThrowIfFailed(ops::CheckRank("input", node.graph().View(columns), 3));
  const Dims image = node.Values(node.Input(1), "image shape");
  if (image.empty() || image.size() > 3)
    throw Error("an image of {} axes is not supported", image.size());
  const Ints block =
      Spatial("block_shape", node.Integers(node.Input(2), "block shape"), image.size(), 1);
  const int32_t taps = Dims(block).elements().fixed();
  const Dims from = node.dims(columns);
  if (from[1].fixed() % taps != 0)
    throw Error("{} rows do not hold blocks of {} values", from[1].fixed(), taps);
  Window window(node, block);
  Dims blocks = {from[0] * (from[1].fixed() / taps), taps};
  for (size_t axis = 0; axis < image.size(); ++axis) {
    Slide& slide = window.slides[axis];
    blocks.push_back(slide.Count(image[axis]));
    slide.after = (blocks.back() - 1) * slide.stride + slide.span() - slide.before - image[axis];
  }
  const Dims square = {taps, taps};
  const Value ones = PositionsAlong(node, DataType::kInt32, square, 0)
                         .Compare(ops::kEqual, Positions(node, DataType::kInt32, taps));
  const TensorId filter =
      ones.Cast(DataType::kFloat32).Reshape(WithAxis(WithAxis(block, 0), 0, taps));
  const TensorId sums =
      ConvolveTransposed(node, node.Reshape(columns, blocks), filter, kNoTensor, window, 1);
  node.SetOutput(
      node.Reshape(sums, WithAxis(WithAxis(image, 0, from[1].fixed() / taps), 0, from[0])));
}

void TranslateGemm(NodeReader& node) {
  const std::array inputs = {node.Input(0), node.Input(1), node.OptionalInput(2)};
  node.SetOutput(Gemm(node, inputs[0], inputs[1], inputs[2]));
}

void TranslateMatMul(NodeReader& node) {
  const TensorId left = node.Input(0);
  node.SetOutput(Multiply(node, left, node.Input(1)));
}

void TranslateFusedMatMul(NodeReader& node) {
  const auto operand = [&](size_t index, const std::string& side) {
    TensorId x = node.Input(index);
    if (node.Int("transBatch" + side, 0) != 0) x = node.MoveAxis(x, 0, -2);
    return node.Int("trans" + side, 0) != 0 && node.rank(x) > 1 ? node.MoveAxis(x, -1, -2) : x;
  };
  const TensorId left = operand(0, "A");
  const TensorId product = Multiply(node, left, operand(1, "B"));
  node.SetOutput(Scaled(node, product, node.Real("alpha", 1)));
}

}  // namespace

TensorId Convolve(NodeReader& node, TensorId input, TensorId filter, TensorId bias) {
  Window window(node, ReadTaps(node, input, filter));
  window.ResolveSame(node.dims(input));
  return Convolve(node, input, filter, bias, window, node.Int("group", 1));
}

TensorId Convolve(NodeReader& node, TensorId input, TensorId filter, TensorId bias,
                  const Window& window, int32_t groups) {
  const Shape stored = node.shape(filter);
  const int32_t channels = node.dims(input)[1].fixed();
  if (int64_t{stored[1]} * groups != channels) ThrowWrongChannels(stored, groups, channels);
  TensorId image = kNoTensor;
  Dim depth = 1;
  if (node.rank(input) == 5) {
    const std::vector<TensorId> taps = Taps(node, node.ChannelsLast(input), 1, window.slides[0]);
    depth = node.dims(taps[0])[1];
    image = StackPlanes(node, taps, groups);
    filter = node.MoveAxis(filter, 2, 1);
  } else {
    image = node.ToImage(input);
  }
  const Ints plane = window.PlaneTaps();
  if (node.rank(filter) != 4) filter = node.Reshape(filter, {stored[0], -1, plane[0], plane[1]});
  const bool depthwise = groups > 1 && node.shape(filter)[1] == 1;
  filter = node.Transpose(filter, depthwise ? Ints{1, 2, 3, 0} : Ints{0, 2, 3, 1});
  const TensorId result = node.Add(depthwise ? ops::kDepthwiseConv : ops::kConv,
                                   WithBias({image, filter}, bias), window.PlaneAttributes());
  return FromPlanes(node, result, input, depth);
}

TensorId Multiply(NodeReader& node, TensorId left, TensorId right) {
  if (node.rank(right) == 2 && node.importer().IsFixed(right)) {
    return node.Add(ops::kFullyConnected, {left, node.Transpose(right, {1, 0})},
                    {{ops::kKeepDims, true}});
  }
  const bool row = node.rank(left) == 1;
  const bool column = node.rank(right) == 1;
  if (row) left = node.Reshape(left, {1, -1});
  if (column) right = node.Reshape(right, {-1, 1});
  const TensorId product = node.Add(ops::kMatMul, {left, right});
  Dims shape = node.dims(product);
  if (row) shape = WithoutAxis(shape, -2);
  if (column) shape = WithoutAxis(shape, -1);
  return node.Reshape(product, shape);
}

TensorId Gemm(NodeReader& node, TensorId left, TensorId right, TensorId addend) {
  ThrowIfFailed(ops::CheckRank("first input", node.graph().View(left), 2));
  ThrowIfFailed(ops::CheckRank("second input", node.graph().View(right), 2));
  if (node.Int("transA", 0) != 0) left = node.Transpose(left, {1, 0});
  const bool transposed = node.Int("transB", 0) != 0;
  const float beta = node.Real("beta", 1);
  if (addend != kNoTensor) addend = Scaled(node, addend, beta);
  right = Scaled(node, right, node.Real("alpha", 1));
  TensorId product = kNoTensor;
  if (node.importer().IsFixed(right)) {
    const TensorId filter = transposed ? right : node.Transpose(right, {1, 0});
    const int32_t outputs = node.shape(filter)[0];
    const bool is_bias = addend != kNoTensor && node.dims(addend).last() == outputs &&
                         node.dims(addend).elements() == outputs;
    const TensorId bias =
        is_bias ? node.Reshape(std::exchange(addend, kNoTensor), {outputs}) : kNoTensor;
    product =
        node.Add(ops::kFullyConnected, WithBias({left, filter}, bias), {{ops::kKeepDims, true}});
  } else {
    product =
        node.Add(ops::kMatMul, {left, right}, {{ops::kTransposed, Ints{0, transposed ? 1 : 0}}});
  }
  return PlusOptional(node, product, addend);
}

Translators LayerTranslators() {
  return {
      {"Col2Im", TranslateCol2Im},
      {"Conv", TranslateConv},
      {"ConvTranspose", TranslateConvTranspose},
      {"Gemm", TranslateGemm},
      {"MatMul", TranslateMatMul},
      {"com.microsoft.FusedMatMul", TranslateFusedMatMul},
  };
}

}  // namespace octavo::onnx
