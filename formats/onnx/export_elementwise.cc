// Conversions, arithmetic, logic, normalization and reductions.

#include <numbers>

#include "formats/onnx/exporters.h"

namespace octavo::onnx_export {
namespace {

using enum DataType;

// What is between two conversions is written where it is read.
void Convert(Writer& writer, const Node& node) {
  const TensorId input = node.inputs[0];
  writer.SetReal(node, writer.graph()[input].type == kFloat16
                           ? writer.Cast(writer.Stored(input), kFloat32)
                           : writer.Real(input));
}

void Cast(Writer& writer, const Node& node) {
  const DataType type = writer.graph()[node.outputs[0]].type;
  const Value stored = writer.Stored(node.inputs[0]);
  writer.SetStored(
      node, type == writer.graph()[node.inputs[0]].type ? stored : writer.Cast(stored, type));
}

void FakeQuant(Writer& writer, const Node& node) {
  const GraphNode view = writer.View(node);
  const auto given = view.get(ops::kRange);
  if (given.empty()) throw Error("its fake quantization takes only one fixed range");
  const int32_t steps = ops::ReadFakeQuantSteps(view);
  const ops::NudgedRange range(given[0], given[1], steps);
  const Value scale = writer.Scalar(range.scale);
  Value value = writer.Real(node.inputs[0]);
  if (steps != UINT8_MAX)
    value = writer.Add("Clip", {value, writer.Scalar(range.min), writer.Scalar(range.max)});
  if (steps > UINT8_MAX) {
    const Value levels = writer.Add("Round", {writer.Add("Div", {value, scale})});
    return writer.SetReal(node, writer.Add("Mul", {levels, scale}));
  }
  const Value zero = writer.Scalar(range.zero_level, kUInt8);
  const Value codes = writer.Add("QuantizeLinear", {value, scale, zero});
  writer.SetReal(node, writer.Add("DequantizeLinear", {codes, scale, zero}));
}

// In the terms of PyTorch's exporter, which runtimes recognize.
Value Gelu(Writer& writer, Value x, bool by_tanh) {
  const auto with = [&](const char* type, Value value, double number) {
    return writer.Add(type, {value, writer.Scalar(number)});
  };
  Value curve = kNoValue;
  if (by_tanh) {
    const Value cubic = writer.Add("Add", {x, with("Mul", with("Pow", x, 3), 0.044715)});
    curve =
        writer.Add("Tanh", {with("Mul", cubic, std::numbers::sqrt2 * std::numbers::inv_sqrtpi)});
  } else {
    curve = writer.Add("Erf", {with("Div", x, std::numbers::sqrt2)});
  }
  return with("Mul", writer.Add("Mul", {x, with("Add", curve, 1)}), 0.5);
}

Value Function(Writer& writer, const Node& node, Value x) {
  static const std::map<const Operator*, const char*> kPlain = {
      {&ops::kAbs, "Abs"},     {&ops::kAtan, "Atan"},
      {&ops::kCeil, "Ceil"},   {&ops::kCos, "Cos"},
      {&ops::kErf, "Erf"},     {&ops::kExp, "Exp"},
      {&ops::kFloor, "Floor"}, {&ops::kHardSwish, "HardSwish"},
      {&ops::kLog, "Log"},     {&ops::kLogistic, "Sigmoid"},
      {&ops::kNeg, "Neg"},     {&ops::kReciprocal, "Reciprocal"},
      {&ops::kRound, "Round"}, {&ops::kSign, "Sign"},
      {&ops::kSin, "Sin"},     {&ops::kSinh, "Sinh"},
      {&ops::kSqrt, "Sqrt"},   {&ops::kSoftplus, "Softplus"},
      {&ops::kTan, "Tan"},     {&ops::kTanh, "Tanh"}};
  static const std::map<const Operator*, const char*> kWithAlpha = {
      {&ops::kElu, "Elu"}, {&ops::kHardSigmoid, "HardSigmoid"}, {&ops::kLeakyRelu, "LeakyRelu"}};
  const Operator* op = node.op;
  if (kPlain.contains(op)) return writer.Add(kPlain.at(op), {x});
  if (kWithAlpha.contains(op))
    return writer.Add(kWithAlpha.at(op), {x}, {{"alpha", writer.View(node).get(ops::kAlpha)}});
  if (op == &ops::kClip) return x;
  if (op == &ops::kGelu || op == &ops::kGeluTanh) return Gelu(writer, x, op == &ops::kGeluTanh);
  if (op == &ops::kRsqrt) return writer.Add("Reciprocal", {writer.Add("Sqrt", {x})});
  if (op == &ops::kSilu) return writer.Add("Mul", {x, writer.Add("Sigmoid", {x})});
  if (op == &ops::kSquare) return writer.Add("Mul", {x, x});
  throw Error("it has no such function");
}

void Unary(Writer& writer, const Node& node) {
  writer.SetNumber(node, Function(writer, node, writer.Number(node.inputs[0])));
}

Value Combine(Writer& writer, const Node& node, Value a, Value b) {
  const Tensor& left = writer.graph()[node.inputs[ops::kLeft]];
  const bool is_real = left.type == kFloat32 || !left.quantization.empty();
  const auto floored = [&] { return writer.Add("Floor", {writer.Add("Div", {a, b})}); };
  switch (ops::BinaryKindOf(writer.View(node))) {
    using enum ops::BinaryKind;
    case kAdd: return writer.Add("Add", {a, b});
    case kSub: return writer.Add("Sub", {a, b});
    case kMul: return writer.Add("Mul", {a, b});
    case kDiv: return writer.Add("Div", {a, b});
    case kMaximum: return writer.Add("Max", {a, b});
    case kMinimum: return writer.Add("Min", {a, b});
    case kPow: return writer.Add("Pow", {a, b});
    case kSquaredDifference: {
      const Value difference = writer.Add("Sub", {a, b});
      return writer.Add("Mul", {difference, difference});
    }
    case kPrelu: {
      // Only the slope of a PRelu is broadcast.
      if (is_real && left.dims() == writer.graph()[node.outputs[0]].dims())
        return writer.Add("PRelu", {a, b});
      const Value is_negative = writer.Add("Less", {a, writer.Add("Sub", {a, a})});
      return writer.Add("Where", {is_negative, writer.Add("Mul", {a, b}), a});
    }
    case kFloorDiv:
      if (is_real) return floored();
      return writer.Add("Div", {writer.Add("Sub", {a, writer.Add("Mod", {a, b})}), b});
    case kFloorMod:
      if (!is_real) return writer.Add("Mod", {a, b});
      return writer.Add("Sub", {a, writer.Add("Mul", {floored(), b})});
  }
  throw Error("it has no such function");
}

void Binary(Writer& writer, const Node& node) {
  const Value left = writer.Number(node.inputs[ops::kLeft]);
  writer.SetNumber(node, Combine(writer, node, left, writer.Number(node.inputs[ops::kRight])));
}

void Compare(Writer& writer, const Node& node) {
  const char* type =
      node.op == &ops::kLess ? "Less" : (node.op == &ops::kLessEqual ? "LessOrEqual" : "Equal");
  const Value holds = writer.Add(
      type, {writer.Number(node.inputs[ops::kLeft]), writer.Number(node.inputs[ops::kRight])});
  writer.SetStored(node, node.op == &ops::kNotEqual ? writer.Add("Not", {holds}) : holds);
}

void Select(Writer& writer, const Node& node) {
  const TensorId if_true = node.inputs[ops::kIfTrue];
  const TensorId if_false = node.inputs[ops::kIfFalse];
  if (node.op == &ops::kBranch)
    return writer.Choose(node.outputs[0], node.inputs[0], if_true, if_false);
  writer.SetNumber(node, writer.Add("Where", {writer.Stored(node.inputs[0]), writer.Number(if_true),
                                              writer.Number(if_false)}));
}

void Softmax(Writer& writer, const Node& node) {
  Value scores = writer.Real(node.inputs[0]);
  if (const float beta = writer.View(node).get(ops::kBeta); beta != 1)
    scores = writer.Add("Mul", {scores, writer.Scalar(beta)});
  writer.SetReal(node, writer.Add(node.op == &ops::kSoftmax ? "Softmax" : "LogSoftmax", {scores},
                                  {{"axis", -1}}));
}

void L2Normalize(Writer& writer, const Node& node) {
  const Value x = writer.Real(node.inputs[0]);
  const Value norm =
      writer.Add("Max", {writer.Reduce("ReduceL2", x, {-1}, true), writer.Scalar(1e-6)});
  writer.SetReal(node, writer.Add("Div", {x, norm}));
}

void LayerNorm(Writer& writer, const Node& node) {
  const Value x = writer.Real(node.inputs[0]);
  const Value gain = writer.Real(node.inputs[ops::kNormGain]);
  const Value offset = writer.Real(node.inputs[ops::kNormOffset]);
  const float epsilon = writer.View(node).get(ops::kEpsilon);
  if (!writer.View(node).get(ops::kRms)) {
    return writer.SetReal(
        node, writer.Add("LayerNormalization", {x, gain, offset}, {{"epsilon", epsilon}}));
  }
  const Value power =
      writer.Reduce("ReduceMean", writer.Add("Pow", {x, writer.Scalar(2)}), {-1}, true);
  const Value root = writer.Add("Sqrt", {writer.Add("Add", {power, writer.Scalar(epsilon)})});
  const Value scaled = writer.Add("Mul", {writer.Add("Div", {x, root}), gain});
  writer.SetReal(node, writer.Add("Add", {scaled, offset}));
}

void Reduce(Writer& writer, const Node& node) {
  static const std::map<const Operator*, const char*> kTypes = {{&ops::kMean, "ReduceMean"},
                                                                {&ops::kSum, "ReduceSum"},
                                                                {&ops::kProduct, "ReduceProd"},
                                                                {&ops::kReduceMax, "ReduceMax"},
                                                                {&ops::kReduceMin, "ReduceMin"}};
  const TensorView input = writer.View(node).input(0);
  const Value x = writer.Number(node.inputs[0]);
  const Ints axes = ListOf(node, ops::kAxes);
  const bool keeps = writer.View(node).get(ops::kKeepDims);
  if (node.op != &ops::kMean || !input.is_quantized() || input.shape.rank() != 4 ||
      axes != Ints{2, 3})
    return writer.SetNumber(node, writer.Reduce(kTypes.at(node.op), x, axes, keeps));
  // This one has integer kernels.
  const Value mean = writer.Add("GlobalAveragePool", {x});
  writer.SetReal(node, keeps ? mean
                             : writer.Add("Squeeze", {writer.Rounded(node.outputs[0], mean),
                                                      writer.Vector(axes)}));
}

void SetIndices(Writer& writer, const Node& node, Value indices, int output = 0) {
  const DataType type = writer.graph()[node.outputs[output]].type;
  writer.SetStored(node, type == kInt64 ? indices : writer.Cast(indices, type), output);
}

void ArgExtreme(Writer& writer, const Node& node) {
  const GraphNode view = writer.View(node);
  const Options options = {{"axis", view.get(ops::kAxis)},
                           {"keepdims", view.get(ops::kKeepDims) ? 1 : 0}};
  SetIndices(writer, node,
             writer.Add(node.op == &ops::kArgMax ? "ArgMax" : "ArgMin",
                        {writer.Number(node.inputs[0])}, options));
}

void TopK(Writer& writer, const Node& node) {
  const Values found = writer.AddMany(
      "TopK", {writer.Number(node.inputs[0]), writer.Vector(node.attributes.dims(ops::kCount))}, 2);
  writer.SetNumber(node, found[0]);
  SetIndices(writer, node, found[1], ops::kTopIndices);
}

void CumulativeSum(Writer& writer, const Node& node) {
  const GraphNode view = writer.View(node);
  writer.SetReal(
      node, writer.Add("CumSum",
                       {writer.Real(node.inputs[0]), writer.Scalar(view.get(ops::kAxis), kInt64)},
                       {{"exclusive", view.get(ops::kExclusive) ? 1 : 0},
                        {"reverse", view.get(ops::kFromEnd) ? 1 : 0}}));
}

}  // namespace

std::vector<Exporter> ElementwiseExporters() {
  return {{&ops::kQuantizeFamily, Convert},
          {&ops::kRequantizeFamily, Convert},
          {&ops::kDequantizeFamily, Convert},
          {&ops::kCastFamily, Cast},
          {&ops::kFakeQuantFamily, FakeQuant},
          {&ops::kUnaryFamily, Unary},
          {&ops::kBinaryFamily, Binary},
          {&ops::kCompareFamily, Compare},
          {&ops::kSelectFamily, Select},
          {&ops::kSoftmaxFamily, Softmax},
          {&ops::kLogSoftmaxFamily, Softmax},
          {&ops::kL2NormalizeFamily, L2Normalize},
          {&ops::kLayerNormFamily, LayerNorm},
          {&ops::kReduceFamily, Reduce},
          {&ops::kArgExtremeFamily, ArgExtreme},
          {&ops::kTopKFamily, TopK},
          {&ops::kCumulativeSumFamily, CumulativeSum}};
}

}  // namespace octavo::onnx_export
