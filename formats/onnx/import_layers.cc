// Convolutions, matrix products and pools.

#include <algorithm>
#include <array>

#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

enum class AutoPad : uint8_t { kNone, kValid, kSameUpper, kSameLower };

// A value for each spatial axis, with `otherwise` for the height that a 1-D operator lacks.
Ints Spatial(const std::string& name, Ints values, int rank, int32_t otherwise) {
  if (values.empty()) return {otherwise, otherwise};
  if (std::ssize(values) != rank - 2) {
    throw Error("attribute '{}' has {} values, expected {}", name, values.size(), rank - 2);
  }
  if (std::ranges::min(values) < otherwise)
    throw Error("attribute '{}' holds {}", name, std::ranges::min(values));
  if (rank == 3) values.insert(values.begin(), otherwise);
  return values;
}

struct WindowSettings {
  // `rank` is that of the input in ONNX.
  WindowSettings(NodeReader& node, int rank)
      : strides(Spatial("strides", node.IntList("strides"), rank, 1)),
        dilations(Spatial("dilations", node.IntList("dilations"), rank, 1)),
        auto_pad(static_cast<AutoPad>(
            node.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}))) {
    const Ints pads = node.IntList("pads");
    const auto middle = pads.begin() + std::ssize(pads) / 2;
    const Ints before = Spatial("pads", {pads.begin(), middle}, rank, 0);
    const Ints after = Spatial("pads", {middle, pads.end()}, rank, 0);
    if (auto_pad == AutoPad::kNone) padding = {before[0], after[0], before[1], after[1]};
  }

  bool same() const { return auto_pad == AutoPad::kSameUpper || auto_pad == AutoPad::kSameLower; }
  int64_t Span(int axis, int32_t taps) const { return int64_t{taps - 1} * dilations[axis] + 1; }

  void SharePadding(int axis, const Dim& total) {
    const Dim half = auto_pad == AutoPad::kSameUpper ? FloorDivide(total, 2) : CeilDivide(total, 2);
    padding[2 * axis] = Max(half, 0);
    padding[2 * axis + 1] = total - padding[2 * axis];
  }

  void ResolveSame(const Dims& image, const Ints& taps) {
    for (int axis = 0; same() && axis < 2; ++axis) {
      const Dim& extent = image[1 + axis];
      const Dim last = FloorDivide(extent - 1, strides[axis]) * strides[axis];
      SharePadding(axis, Max(last + Span(axis, taps[axis]) - extent, 0));
    }
  }

  Attributes ToAttributes() const {
    Attributes attributes;
    if (strides != Ints{1, 1}) attributes.Set(ops::kStrides, strides);
    if (dilations != Ints{1, 1}) attributes.Set(ops::kDilations, dilations);
    if (padding != Dims(4)) attributes.Set(ops::kPadding, padding);
    return attributes;
  }

  Ints strides;
  Ints dilations;
  AutoPad auto_pad;
  Dims padding = Dims(4);
};

std::vector<TensorId> WithBias(std::vector<TensorId> operands, TensorId bias) {
  if (bias != kNoTensor) operands.push_back(bias);
  return operands;
}

// The filter as [first, second, height, width].
TensorId ReadFilter(NodeReader& node, TensorId filter, int rank) {
  const Shape shape = node.shape(filter);
  const Ints stated = node.IntList("kernel_shape");
  if (shape.rank() != rank || (!stated.empty() && stated != Ints(shape.begin() + 2, shape.end()))) {
    throw Error("a filter of shape {} does not fit the input or 'kernel_shape'", ToString(shape));
  }
  return rank == 4 ? filter : node.Reshape(filter, WithAxis(shape, 2));
}

void TranslateConv(NodeReader& node) {
  const std::array inputs = {node.Input(0), node.Input(1), node.OptionalInput(2)};
  node.SetOutput(Convolve(node, inputs[0], inputs[1], inputs[2]));
}

void TranslateConvTranspose(NodeReader& node) {
  const int rank = node.rank(node.Input(0));
  const TensorId image = node.ToImage(node.Input(0));
  TensorId filter = ReadFilter(node, node.Input(1), rank);
  const Shape stored = node.shape(filter);
  const int32_t groups = node.Int("group", 1);
  if (groups < 1 || stored[0] % groups != 0 || stored[0] != node.dims(image)[3].fixed()) {
    throw Error("a filter of shape {} in {} groups cannot take {} channels", ToString(stored),
                groups, node.dims(image)[3].fixed());
  }
  if (groups == 1) {
    filter = node.Transpose(filter, {1, 2, 3, 0});
  } else {
    const int32_t inputs = stored[0] / groups;
    filter = node.Reshape(filter, {groups, inputs, stored[1], stored[2], stored[3]});
    filter =
        node.Reshape(node.Transpose(filter, {0, 2, 3, 4, 1}), {-1, stored[2], stored[3], inputs});
  }
  WindowSettings window(node, rank);
  const Ints extra = Spatial("output_padding", node.IntList("output_padding"), rank, 0);
  Ints wanted = node.IntList("output_shape");
  if (std::ssize(wanted) == rank) wanted.erase(wanted.begin(), wanted.begin() + 2);
  wanted = Spatial("output_shape", wanted, rank, 1);
  for (int axis = 0; axis < 2; ++axis) {
    const Dim extent = node.dims(image)[1 + axis];
    const Dim full =
        (extent - 1) * window.strides[axis] + window.Span(axis, stored[2 + axis]) + extra[axis];
    if (node.Has("output_shape")) {
      window.SharePadding(axis, full - wanted[axis]);
    } else if (window.same()) {
      window.SharePadding(axis, full - extent * window.strides[axis]);
    }
    window.padding[2 * axis + 1] = window.padding[2 * axis + 1] - extra[axis];
  }
  const TensorId result = node.Add(
      ops::kTransposeConv, WithBias({image, filter}, node.OptionalInput(2)), window.ToAttributes());
  node.SetOutput(node.FromImage(result, rank));
}

// With "ceil_mode" a last window may hang over the end, as long as it starts before the padding.
Dims Overhang(const WindowSettings& window, const Dims& image, const Ints& taps) {
  Dims overhang;
  for (int axis = 0; axis < 2; ++axis) {
    const Dim start = image[1 + axis] + window.padding[2 * axis];
    const Dim slack = start + window.padding[2 * axis + 1] - taps[axis];
    const Dim last = CeilDivide(Max(slack, 0), window.strides[axis]) * window.strides[axis];
    overhang.push_back(Less(last, start) * (last - slack));
  }
  return overhang;
}

TensorId Pool(NodeReader& node, const Operator& op, TensorId input, bool counts_padding) {
  const int rank = node.rank(input);
  TensorId image = node.ToImage(input);
  if (!node.Has("kernel_shape")) throw Error("attribute 'kernel_shape' is missing");
  const Ints taps = Spatial("kernel_shape", node.IntList("kernel_shape"), rank, 1);
  WindowSettings window(node, rank);
  if (window.dilations != Ints{1, 1}) throw Error("a pool with dilations is not supported");
  window.ResolveSame(node.dims(image), taps);
  const bool ceil = node.Int("ceil_mode", 0) != 0 && !window.same();
  const Dims overhang = ceil ? Overhang(window, node.dims(image), taps) : Dims(2);
  Dims& padding = window.padding;
  if (counts_padding && padding != Dims(4)) {
    image = node.Add(
        ops::kPad, {image},
        {{ops::kAmounts, Dims{0, 0, padding[0], padding[1], padding[2], padding[3], 0, 0}}});
    padding = Dims(4);
  }
  for (int axis = 0; axis < 2; ++axis) {
    padding[2 * axis + 1] = padding[2 * axis + 1] + overhang[axis];
  }
  Attributes attributes = window.ToAttributes();
  attributes.Set(ops::kWindowSize, taps);
  return node.FromImage(node.Add(op, {image}, attributes), rank);
}

void TranslateMaxPool(NodeReader& node) {
  node.Ignore("storage_order");  // Of the indices, which are refused.
  const TensorId input = node.Input(0);
  // Any scale gives the same maximum.
  const bool plain = IsCodeType(node.type(input)) && node.graph()[input].quantization.empty();
  const TensorId result =
      Pool(node, ops::kMaxPool, plain ? node.Rescaled(input, {{1}, {0}}) : input, false);
  node.SetOutput(plain ? node.Rescaled(result, {}) : result);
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
  const int rank = node.rank(input);
  const TensorId image = node.ToImage(input);
  filter = ReadFilter(node, filter, rank);
  const Shape stored = node.shape(filter);
  const int32_t groups = node.Int("group", 1);
  if (int64_t{stored[1]} * groups != node.dims(image)[3].fixed()) {
    throw Error("a filter of shape {} in {} groups cannot take {} channels", ToString(stored),
                groups, node.dims(image)[3].fixed());
  }
  WindowSettings window(node, rank);
  window.ResolveSame(node.dims(image), {stored[2], stored[3]});
  const bool depthwise = groups > 1 && stored[1] == 1;
  filter = node.Transpose(filter, depthwise ? Ints{1, 2, 3, 0} : Ints{0, 2, 3, 1});
  return node.FromImage(node.Add(depthwise ? ops::kDepthwiseConv : ops::kConv,
                                 WithBias({image, filter}, bias), window.ToAttributes()),
                        rank);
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

TensorId AveragePool(NodeReader& node, TensorId input) {
  return Pool(node, ops::kAveragePool, input, node.Int("count_include_pad", 0) != 0);
}

TensorId GlobalPool(NodeReader& node, const Operator& op, TensorId input) {
  return Reduce(node, op, input, AxesBetween(2, node.rank(input)));
}

Translators LayerTranslators() {
  return {
      {"Conv", TranslateConv},
      {"ConvTranspose", TranslateConvTranspose},
      {"Gemm", TranslateGemm},
      {"MatMul", TranslateMatMul},
      {"com.microsoft.FusedMatMul", TranslateFusedMatMul},
      {"MaxPool", TranslateMaxPool, kTakesCodes},
      {"AveragePool", [](NodeReader& node) { node.SetOutput(AveragePool(node, node.Input(0))); }},
      {"GlobalAveragePool",
       [](NodeReader& node) { node.SetOutput(GlobalPool(node, ops::kMean, node.Input(0))); }},
      {"GlobalMaxPool",
       [](NodeReader& node) { node.SetOutput(GlobalPool(node, ops::kReduceMax, node.Input(0))); }},
  };
}

}  // namespace octavo::onnx
