// QuantizeLinear, DequantizeLinear and the QLinear operators. Each of those is its float twin
// between conversions, so one pass, FuseQuantizedNodes, takes both styles to the integer kernels.

#include "formats/onnx/conversions.h"
#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

constexpr int kUInt8 = 2;  // ONNX's number for the type.

// Input `index` holds codes, and the next two their scale and zero point.
TensorId Dequantize(NodeReader& node, size_t index, int axis = 1) {
  const TensorId codes = node.Input(index);
  return Dequantize(node, codes, ReadScaling(node, index + 1, axis));
}

// Input `index` is the scale, and the next the zero point, which also gives the type.
void Quantize(NodeReader& node, TensorId x, size_t index) {
  node.SetOutput(Quantize(node, x, ReadScaling(node, index), ElementType::Of(kUInt8)));
}

Scaling ReadConversion(NodeReader& node) {
  Scaling scaling = ReadScaling(node, 1, node.Int("axis", 1));
  scaling.block = node.Int("block_size", 0);
  return scaling;
}

void TranslateQuantizeLinear(NodeReader& node) {
  node.Require("precision", 0);
  node.Ignore("saturate");  // It is for 8-bit floats, which are refused.
  const int32_t type = node.Int("output_dtype", 0);
  const TensorId x = node.Input(0);
  node.SetOutput(
      Quantize(node, x, ReadConversion(node), ElementType::Of(type == 0 ? kUInt8 : type)));
}

void TranslateDequantizeLinear(NodeReader& node) {
  if (const int32_t type = node.Int("output_dtype", 0);
      type != 0 && ElementType::Of(type).Computed() != DataType::kFloat32)
    throw Error("output_dtype {} is not supported", type);
  const TensorId codes = node.Input(0);
  node.SetOutput(Dequantize(node, codes, ReadConversion(node)));
}

// The range always holds zero. One of no width gets the scale 1, as in ONNX Runtime.
void TranslateDynamicQuantizeLinear(NodeReader& node) {
  const Value x(node, node.Input(0));
  const Ints all = AxesBetween(0, node.rank(x));
  const Value low = x.Like(Reduce(node, ops::kReduceMin, x, all, /*keep=*/false)).AtMost(0);
  const Value high = x.Like(Reduce(node, ops::kReduceMax, x, all, /*keep=*/false)).AtLeast(0);
  const Value has_width = low.Below(high);
  const Value scale = ((high - low) / UINT8_MAX).Where(has_width, 1);
  const Value zero = (0 - low / scale).Clip(0, UINT8_MAX).Apply(ops::kRound).Cast(DataType::kUInt8);
  node.SetOutput(Quantize(node, x, {scale, zero}, ElementType::Of(kUInt8)));
  node.SetOutput(scale, 1);
  node.SetOutput(zero, 2);
}

void TranslateGatherBlockQuantized(NodeReader& node) {
  node.Require("bits", 4);
  const TensorId codes = node.Input(0);
  if (const std::string type = DeclaredType(node, codes).name; !type.ends_with("int4"))
    throw Error("a table of {} is not supported, only int4 and uint4", type);
  Scaling scaling = ReadScaling(node, 2, node.Int("quantize_axis", 1));
  scaling.block = node.Int("block_size", 128);
  const int axis = ResolveAxis(node.Int("gather_axis", 0), node.rank(codes));
  node.SetOutput(node.Add(ops::kGather, {Dequantize(node, codes, scaling), node.Input(1)},
                          {{ops::kAxis, axis}}));
}

// Applies a function of images in ONNX's layout to the first input, which ONNX Runtime's own
// operators may have channels-last.
TensorId InEitherLayout(NodeReader& node, const std::function<TensorId(TensorId)>& apply) {
  const TensorId x = Dequantize(node, 0);
  if (node.Int("channels_last", 0) == 0) return apply(x);
  return node.ChannelsLast(apply(node.ChannelsFirst(x)));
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
  const TensorId filter = Dequantize(node, 3, 0);
  const TensorId bias = ReadBias(node, 8);
  Quantize(node, InEitherLayout(node, [&](TensorId x) { return Convolve(node, x, filter, bias); }),
           6);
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
  node.SetOutput(Quantize(node, x, ReadScaling(node, index), DeclaredType(node, node.Input(0))));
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
  QuantizeAlike(node, InEitherLayout(node, [&](TensorId x) { return AveragePool(node, x); }), 3);
}

void TranslateGlobalAveragePool(NodeReader& node) {
  QuantizeAlike(
      node, InEitherLayout(node, [&](TensorId x) { return GlobalPool(node, ops::kMean, x); }), 3);
}

void TranslateQuantizedWhere(NodeReader& node) {
  const TensorId yes = Dequantize(node, 1);
  Quantize(node, node.Select(node.Input(0), yes, Dequantize(node, 4)), 7);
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
      {"DynamicQuantizeLinear", TranslateDynamicQuantizeLinear},
      {"QLinearConv", TranslateQLinearConv, kTakesCodes},
      {"QLinearMatMul", TranslateQLinearMatMul, kTakesCodes},
      {"com.microsoft.QuantizeLinear", TranslateQuantizeLinear},
      {"com.microsoft.DequantizeLinear", TranslateDequantizeLinear, kTakesCodes},
      {"com.microsoft.GatherBlockQuantized", TranslateGatherBlockQuantized},
      {"com.microsoft.QGemm", TranslateQGemm, kTakesCodes},
      {"com.microsoft.QLinearAdd", TranslateBinary<ops::kAdd>, kTakesCodes},
      {"com.microsoft.QLinearAveragePool", TranslateAveragePool, kTakesCodes},
      {"com.microsoft.QLinearConcat", TranslateConcat, kTakesCodes},
      {"com.microsoft.QLinearConv", TranslateQLinearConv, kTakesCodes},
      {"com.microsoft.QLinearGlobalAveragePool", TranslateGlobalAveragePool, kTakesCodes},
      {"com.microsoft.QLinearLeakyRelu", TranslateLeakyRelu, kTakesCodes},
      {"com.microsoft.QLinearMul", TranslateBinary<ops::kMul>, kTakesCodes},
      {"com.microsoft.QLinearSigmoid", TranslateSigmoid, kTakesCodes},
      {"com.microsoft.QLinearSoftmax", TranslateSoftmax, kTakesCodes},
      {"com.microsoft.QLinearWhere", TranslateQuantizedWhere, kTakesCodes},
  };
}

}  // namespace octavo::onnx
