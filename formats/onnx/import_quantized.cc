// QuantizeLinear, DequantizeLinear and the QLinear operators. Each of those is its float twin
// between conversions, so one pass, FuseQuantizedNodes, takes both styles to the integer kernels.

#include <algorithm>
#include <cmath>

#include "formats/onnx/translators.h"
#include "graph/ir/values.h"

namespace octavo::onnx {
namespace {

// Input `index` is a scale, and the next its zero point.
Quantization ReadScales(NodeReader& node, size_t index, const Shape& shape, int axis) {
  Quantization quantization;
  for (const double scale : node.Numbers(node.Input(index), "scale")) {
    quantization.scales.push_back(static_cast<float>(scale));
  }
  if (const TensorId zero = node.OptionalInput(index + 1); zero != kNoTensor) {
    for (const double code : node.Numbers(zero, "zero point"))
      quantization.zero_points.push_back(SaturatingCast<int32_t>(static_cast<float>(code)));
  }
  Ints& zeros = quantization.zero_points;
  if (zeros.empty() || std::ranges::count(zeros, zeros[0]) == std::ssize(zeros)) zeros.resize(1);
  const size_t count = quantization.scales.size();
  if (count > 1) quantization.axis = ResolveAxis(axis, shape.rank());
  if ((count != 1 && (count == 0 || std::ssize(quantization.scales) != shape[quantization.axis])) ||
      (zeros.size() > 1 && zeros.size() != count)) {
    throw Error("{} scales and {} zero points do not fit axis {} of {}", count, zeros.size(), axis,
                ToString(shape));
  }
  return quantization;
}

// Input `index` holds codes, and the next two their scale and zero point.
TensorId Dequantize(NodeReader& node, size_t index, int axis = 1) {
  const TensorId codes = node.Input(index);
  const Quantization quantization = ReadScales(node, index + 1, node.graph()[codes].shape, axis);
  if (quantization.scales.size() > 1 && !node.graph()[codes].is_constant()) {
    throw Error("a scale for each channel is supported only for constants");
  }
  return node.Dequantized(node.Rescaled(codes, quantization));
}

TensorId QuantizeConstant(NodeReader& node, TensorId x, DataType type,
                          const Quantization& quantization) {
  const Shape shape = node.shape(x);
  const QuantizationView view{quantization.scales, quantization.zero_points};
  const int64_t run = std::max<int64_t>(shape.elements(quantization.axis + 1, shape.rank()), 1);
  std::vector<double> values = node.Numbers(x, "input");
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t channel = i / run % quantization.scales.size();
    values[i] = QuantizeValue(static_cast<float>(values[i]), view.scale(channel),
                              {view.zero_point(channel), RangeOf(type)}, Ties::kToEven);
  }
  return node.ConstantLike(node.Temporary(type), shape, values);
}

// Input `index` is the scale, and the next the zero point, which also gives the type.
void Quantize(NodeReader& node, TensorId x, size_t index, int axis = 1,
              DataType type = DataType::kUInt8) {
  if (const TensorId zero = node.OptionalInput(index + 1); zero != kNoTensor) {
    const ElementType* widened = node.importer().WidenedFrom(zero);
    type = widened != nullptr ? widened->Exactly() : node.type(zero);
  }
  if (!IsCodeType(type)) throw Error("quantizing to {} is not supported", Name(type));
  const Quantization quantization = ReadScales(node, index, node.graph()[x].shape, axis);
  if (node.graph()[x].is_constant())
    return node.SetOutput(QuantizeConstant(node, x, type, quantization));
  if (quantization.scales.size() > 1)
    throw Error("a scale for each channel is supported only for constants");
  node.SetOutput(node.Add(ops::kQuantize, {node.Cast(x, DataType::kFloat32)},
                          {{ops::kTies, Ties::kToEven}}, node.Temporary(type, quantization)));
}

void TranslateQuantizeLinear(NodeReader& node) {
  node.Require("block_size", 0);
  node.Require("precision", 0);
  node.Ignore("saturate");  // It is for 8-bit floats, which are refused.
  const int32_t type = node.Int("output_dtype", 0);
  Quantize(node, node.Input(0), 1, node.Int("axis", 1),
           type == 0 ? DataType::kUInt8 : ElementType::Of(type).Exactly());
}

// No layer reads weights with a scale for each block, so they become float at once.
TensorId DequantizeBlocks(NodeReader& node, int32_t block) {
  Tensor codes = node.graph()[node.Input(0)];
  if (!codes.is_constant()) throw Error("a scale for each block is supported only for constants");
  if (block < 1 || block > UINT16_MAX)
    throw Error("its block size is {}, expected 1 to {}", block, UINT16_MAX);
  const int axis = ResolveAxis(node.Int("axis", 1), codes.shape.rank());
  Shape blocks = codes.shape;
  blocks[axis] = (blocks[axis] - 1) / block + 1;
  if (node.shape(node.Input(1)) != blocks)
    throw Error("its scales have shape {}, expected {}", ToString(node.shape(node.Input(1))),
                ToString(blocks));
  codes.quantization = ReadScales(node, 1, {static_cast<int32_t>(blocks.elements())}, 0);
  codes.quantization.axis = axis;
  codes.quantization.granularity = Granularity::kBlock;
  codes.quantization.block = static_cast<uint16_t>(block);
  const TensorView view = node.graph().View(node.graph().AddTensor(std::move(codes)));
  ThrowIfFailed(CheckTensor(view));
  return node.Constant(Shape(view.shape), ToReal(view, view.data));
}

void TranslateDequantizeLinear(NodeReader& node) {
  if (node.Int("output_dtype", 0) != 0) node.Require("output_dtype", 1);
  if (const int32_t block = node.Int("block_size", 0); block != 0)
    return node.SetOutput(DequantizeBlocks(node, block));
  node.SetOutput(Dequantize(node, 0, node.Int("axis", 1)));
}

// The bias at `index`, whose scale is the product of those at 1 and 4.
TensorId ReadBias(NodeReader& node, size_t index, float factor = 1) {
  const TensorId codes = node.OptionalInput(index);
  if (codes == kNoTensor) return codes;
  if (!node.graph()[codes].is_constant()) throw Error("a bias that is computed is not supported");
  const TensorId scales = node.Add(ops::kMul, {node.Input(1), node.Input(4)});
  const TensorId real = node.Add(ops::kMul, {node.Cast(codes, DataType::kFloat32), scales});
  return node.Add(ops::kMul, {real, node.Scalar(real, factor)});
}

void TranslateQLinearConv(NodeReader& node) {
  const TensorId x = Dequantize(node, 0);
  const TensorId filter = Dequantize(node, 3, 0);
  Quantize(node, Convolve(node, x, filter, ReadBias(node, 8)), 6);
}

void TranslateQLinearMatMul(NodeReader& node) {
  const TensorId left = Dequantize(node, 0, -2);
  Quantize(node, Multiply(node, left, Dequantize(node, 3, -1)), 6);
}

void TranslateQGemm(NodeReader& node) {
  const TensorId left = Dequantize(node, 0);
  const TensorId right = Dequantize(node, 3, node.Int("transB", 0) != 0 ? 0 : 1);
  const TensorId result = Gemm(node, left, right, ReadBias(node, 6, node.Real("alpha", 1)));
  if (node.OptionalInput(7) == kNoTensor) return node.SetOutput(result);
  Quantize(node, result, 7);
}

// ONNX Runtime's own operators keep the type of their first input.
void QuantizeAlike(NodeReader& node, TensorId x, size_t index) {
  Quantize(node, x, index, 1, node.type(node.Input(0)));
}

template <const auto& kOp>
void TranslateBinary(NodeReader& node) {
  QuantizeAlike(node, node.Add(kOp, {Dequantize(node, 0), Dequantize(node, 3)}), 6);
}

void TranslateSigmoid(NodeReader& node) {
  QuantizeAlike(node, node.Add(ops::kLogistic, {Dequantize(node, 0)}), 3);
}

void TranslateLeakyRelu(NodeReader& node) {
  QuantizeAlike(
      node,
      node.Add(ops::kLeakyRelu, {Dequantize(node, 0)}, {{ops::kAlpha, node.Real("alpha", 0.01F)}}),
      3);
}

void TranslateSoftmax(NodeReader& node) {
  QuantizeAlike(node, Softmax(node, ops::kSoftmax, Dequantize(node, 0), node.Int("opset")), 3);
}

void TranslateAveragePool(NodeReader& node) {
  node.Require("channels_last", 0);
  QuantizeAlike(node, AveragePool(node, Dequantize(node, 0)), 3);
}

void TranslateGlobalAveragePool(NodeReader& node) {
  node.Require("channels_last", 0);
  QuantizeAlike(node, GlobalPool(node, ops::kMean, Dequantize(node, 0)), 3);
}

void TranslateConcat(NodeReader& node) {
  std::vector<TensorId> parts;
  for (size_t i = 2; i < node.input_count(); i += 3) parts.push_back(Dequantize(node, i));
  Quantize(node, node.Concat(parts, node.Int("axis")), 0);
}

}  // namespace

Translators QuantizedTranslators() {
  return {
      {"QuantizeLinear", TranslateQuantizeLinear},
      {"DequantizeLinear", TranslateDequantizeLinear, kTakesCodes},
      {"QLinearConv", TranslateQLinearConv, kTakesCodes},
      {"QLinearMatMul", TranslateQLinearMatMul, kTakesCodes},
      {"com.microsoft.QuantizeLinear", TranslateQuantizeLinear},
      {"com.microsoft.DequantizeLinear", TranslateDequantizeLinear, kTakesCodes},
      {"com.microsoft.QGemm", TranslateQGemm, kTakesCodes},
      {"com.microsoft.QLinearAdd", TranslateBinary<ops::kAdd>, kTakesCodes},
      {"com.microsoft.QLinearAveragePool", TranslateAveragePool, kTakesCodes},
      {"com.microsoft.QLinearConcat", TranslateConcat, kTakesCodes},
      {"com.microsoft.QLinearGlobalAveragePool", TranslateGlobalAveragePool, kTakesCodes},
      {"com.microsoft.QLinearLeakyRelu", TranslateLeakyRelu, kTakesCodes},
      {"com.microsoft.QLinearMul", TranslateBinary<ops::kMul>, kTakesCodes},
      {"com.microsoft.QLinearSigmoid", TranslateSigmoid, kTakesCodes},
      {"com.microsoft.QLinearSoftmax", TranslateSoftmax, kTakesCodes},
  };
}

}  // namespace octavo::onnx
