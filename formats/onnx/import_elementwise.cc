// Arithmetic, activations, comparisons and casts.

#include <cmath>

#include "formats/onnx/conversions.h"
#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

bool IsFloat(const NodeReader& node, TensorId id) { return node.type(id) == DataType::kFloat32; }

TensorId WithAlpha(NodeReader& node, const Operator& op, TensorId x, float alpha) {
  return node.Add(op, {x}, {{ops::kAlpha, alpha}});
}

template <const auto& kOp>
void Unary(NodeReader& node) {
  node.SetOutput(node.Add(kOp, {node.Input(0)}));
}

// Two or more operands, from the left.
TensorId Combine(NodeReader& node, const Operator& op) {
  const std::vector<TensorId> inputs = node.Inputs();
  TensorId result = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) {
    result = node.Add(op, {result, inputs[i]});
    node.Charge();
  }
  return result;
}

template <const auto& kOp>
void Variadic(NodeReader& node) {
  node.SetOutput(Combine(node, kOp));
}

template <const auto& kOp>
void Binary(NodeReader& node) {
  node.SetOutput(node.Add(kOp, {node.Input(0), node.Input(1)}));
}

template <const auto& kOp, bool kSwapped = false>
void Comparison(NodeReader& node) {
  const std::vector<TensorId> inputs = {node.Input(0), node.Input(1)};
  node.SetOutput(node.Compare(kOp, inputs[kSwapped ? 1 : 0], inputs[kSwapped ? 0 : 1]));
}

// Our unary operators take no plain integers, which shape arithmetic has.
TensorId Negate(NodeReader& node, TensorId x) {
  return IsFloat(node, x) ? node.Add(ops::kNeg, {x}) : node.Add(ops::kSub, {node.Scalar(x, 0), x});
}

void TranslateAbs(NodeReader& node) {
  const TensorId x = node.Input(0);
  if (node.type(x) == DataType::kUInt8) return node.SetOutput(x);
  node.SetOutput(IsFloat(node, x) ? node.Add(ops::kAbs, {x})
                                  : node.Add(ops::kMaximum, {x, Negate(node, x)}));
}

void TranslateSign(NodeReader& node) {
  const TensorId x = node.Input(0);
  node.SetOutput(node.Cast(node.Add(ops::kSign, {node.Cast(x, DataType::kFloat32)}), node.type(x)));
}

void TranslateRelu(NodeReader& node) {
  const TensorId x = node.Input(0);
  node.SetOutput(IsFloat(node, x) ? node.Add(ops::kClip, {x}, {{ops::kClamp, Floats{0, INFINITY}}})
                                  : WithScalar(node, ops::kMaximum, x, 0));
}

void TranslateClip(NodeReader& node) {
  TensorId x = node.Input(0);
  Floats bounds = {node.Real("min", -INFINITY), node.Real("max", INFINITY)};
  const TensorId operands[] = {node.OptionalInput(1), node.OptionalInput(2)};
  bool known = IsFloat(node, x);
  for (int i = 0; i < 2; ++i) {
    if (operands[i] == kNoTensor) continue;
    known =
        known && node.graph()[operands[i]].is_constant() && node.shape(operands[i]).elements() == 1;
    if (known) bounds[i] = static_cast<float>(node.Numbers(operands[i], "bound")[0]);
  }
  if (known) {
    bounds[0] = std::min(bounds[0], bounds[1]);
    return node.SetOutput(node.Add(ops::kClip, {x}, {{ops::kClamp, bounds}}));
  }
  if (node.Has("min") || node.Has("max")) throw Error("bounds as attributes need float32 data");
  if (operands[0] != kNoTensor) x = node.Add(ops::kMaximum, {x, operands[0]});
  if (operands[1] != kNoTensor) x = node.Add(ops::kMinimum, {x, operands[1]});
  node.SetOutput(x);
}

void TranslateHardSigmoid(NodeReader& node) {
  const TensorId x = node.Input(0);
  const float alpha = node.Real("alpha", 0.2F);
  const float beta = node.Real("beta", 0.5F);
  if (beta == 0.5F) return node.SetOutput(WithAlpha(node, ops::kHardSigmoid, x, alpha));
  const TensorId line = WithScalar(node, ops::kAdd, WithScalar(node, ops::kMul, x, alpha), beta);
  node.SetOutput(node.Add(ops::kClip, {line}, {{ops::kClamp, Floats{0, 1}}}));
}

void TranslateSelu(NodeReader& node) {
  const TensorId elu = WithAlpha(node, ops::kElu, node.Input(0), node.Real("alpha", 1.67326319F));
  node.SetOutput(WithScalar(node, ops::kMul, elu, node.Real("gamma", 1.05070102F)));
}

void TranslateCelu(NodeReader& node) {
  const float alpha = node.Real("alpha", 1);
  const TensorId elu =
      WithAlpha(node, ops::kElu, WithScalar(node, ops::kDiv, node.Input(0), alpha), 1);
  if (!(alpha > 0)) throw Error("alpha {} is not supported", alpha);
  node.SetOutput(WithScalar(node, ops::kMul, elu, alpha));
}

void TranslateGelu(NodeReader& node) {
  const bool exact = node.Choice("approximate", {"none", "tanh"}) == 0;
  node.SetOutput(node.Add(exact ? ops::kGelu : ops::kGeluTanh, {node.Input(0)}));
}

template <const auto& kOp>
void AfterBias(NodeReader& node) {
  const TensorId x = node.Input(0);
  node.SetOutput(node.Add(kOp, {PlusOptional(node, x, node.OptionalInput(1))}));
}

void TranslateSwish(NodeReader& node, float default_alpha) {
  const TensorId x = node.Input(0);
  const TensorId gate =
      node.Add(ops::kLogistic, {WithScalar(node, ops::kMul, x, node.Real("alpha", default_alpha))});
  node.SetOutput(node.Add(ops::kMul, {x, gate}));
}

void TranslateMish(NodeReader& node) {
  const TensorId x = node.Input(0);
  node.SetOutput(node.Add(ops::kMul, {x, node.Add(ops::kTanh, {node.Add(ops::kSoftplus, {x})})}));
}

void TranslateSoftsign(NodeReader& node) {
  const TensorId x = node.Input(0);
  node.SetOutput(
      node.Add(ops::kDiv, {x, WithScalar(node, ops::kAdd, node.Add(ops::kAbs, {x}), 1)}));
}

void TranslateThresholdedRelu(NodeReader& node) {
  const TensorId x = node.Input(0);
  const TensorId above = node.Compare(ops::kLess, node.Scalar(x, node.Real("alpha", 1)), x);
  node.SetOutput(node.Select(above, x, node.Scalar(x, 0)));
}

void TranslateWhere(NodeReader& node) {
  const std::vector<TensorId> inputs = {node.Input(0), node.Input(1), node.Input(2)};
  node.SetOutput(node.Select(inputs[0], inputs[1], inputs[2]));
}

void TranslatePow(NodeReader& node) {
  const TensorId base = node.Input(0);
  const TensorId exponent = node.Input(1);
  if (!IsFloat(node, base) && IsFloat(node, exponent)) {
    const Value power = Value(node, base).Cast(DataType::kFloat32).Apply(ops::kPow, exponent);
    return node.SetOutput(power.Cast(node.type(base)));
  }
  node.SetOutput(node.Add(ops::kPow, {base, node.Cast(exponent, node.type(base))}));
}

void TranslateMod(NodeReader& node) {
  if (node.Int("fmod", 0) == 0 || node.type(node.Input(0)) == DataType::kUInt8)
    return Binary<ops::kFloorMod>(node);
  // The result has the dividend's sign.
  const Value x(node, node.Input(0));
  const Value y(node, node.Input(1));
  if (!IsFloat(node, x)) return node.SetOutput(x - x / y * y);
  const Value size = x.Apply(ops::kAbs);
  const Value rest = size.Apply(ops::kFloorMod, y.Apply(ops::kAbs));
  node.SetOutput(rest * x.Apply(ops::kSign));
}

void TranslateMean(NodeReader& node) {
  node.SetOutput(WithScalar(node, ops::kDiv, Combine(node, ops::kAdd),
                            static_cast<double>(node.input_count())));
}

void TranslateNot(NodeReader& node) {
  const TensorId x = node.Input(0);
  node.SetOutput(node.Compare(ops::kEqual, x, node.Scalar(x, 0)));
}

void TranslateIsNan(NodeReader& node) {
  const TensorId x = node.Input(0);
  node.SetOutput(node.Compare(ops::kNotEqual, x, x));
}

void TranslateIsInf(NodeReader& node) {
  TensorId x = node.Input(0);
  const bool negative = node.Int("detect_negative", 1) != 0;
  const bool positive = node.Int("detect_positive", 1) != 0;
  if (negative && positive) x = node.Add(ops::kAbs, {x});
  const double sought = positive ? INFINITY : (negative ? -INFINITY : NAN);
  node.SetOutput(node.Compare(ops::kEqual, x, node.Scalar(x, sought)));
}

void CastTo(NodeReader& node, const ElementType& type) {
  node.Ignore("saturate");  // Both are for 8-bit floats, which are refused.
  node.Ignore("round_mode");
  const TensorId x = node.Input(0);
  // Exporters work out some constants in double, and we in float32.
  const bool in_float = type.name == "float64" && node.graph()[x].is_constant();
  node.SetOutput(node.Cast(x, in_float ? DataType::kFloat32 : type.Computed()));
}

void TranslateCastLike(NodeReader& node) { CastTo(node, DeclaredType(node, node.Input(1))); }

}  // namespace

TensorId WithScalar(Builder& builder, const Operator& op, TensorId x, double value) {
  return builder.Add(op, {x, builder.Scalar(x, value)});
}

TensorId Scaled(Builder& builder, TensorId x, float factor) {
  return factor == 1 ? x : WithScalar(builder, ops::kMul, x, factor);
}

TensorId PlusOptional(Builder& builder, TensorId x, TensorId addend) {
  return addend == kNoTensor ? x : builder.Add(ops::kAdd, {x, addend});
}

Translators ElementwiseTranslators() {
  return {
      {"Abs", TranslateAbs},
      {"Add", Binary<ops::kAdd>},
      {"And", Binary<ops::kMinimum>},
      {"Cast", [](NodeReader& node) { CastTo(node, ElementType::Of(node.Int("to"))); }},
      {"CastLike", TranslateCastLike},
      {"Atan", Unary<ops::kAtan>},
      {"Ceil", Unary<ops::kCeil>},
      {"Celu", TranslateCelu},
      {"Clip", TranslateClip},
      {"Cos", Unary<ops::kCos>},
      {"Div", Binary<ops::kDiv>},
      {"Elu",
       [](NodeReader& node) {
         node.SetOutput(WithAlpha(node, ops::kElu, node.Input(0), node.Real("alpha", 1)));
       }},
      {"Equal", Comparison<ops::kEqual>},
      {"Erf", Unary<ops::kErf>},
      {"Exp", Unary<ops::kExp>},
      {"Floor", Unary<ops::kFloor>},
      {"Gelu", TranslateGelu},
      {"Greater", Comparison<ops::kLess, true>},
      {"GreaterOrEqual", Comparison<ops::kLessEqual, true>},
      {"HardSigmoid", TranslateHardSigmoid},
      {"HardSwish", Unary<ops::kHardSwish>},
      {"IsInf", TranslateIsInf},
      {"IsNaN", TranslateIsNan},
      {"LeakyRelu",
       [](NodeReader& node) {
         node.SetOutput(WithAlpha(node, ops::kLeakyRelu, node.Input(0), node.Real("alpha", 0.01F)));
       }},
      {"Less", Comparison<ops::kLess>},
      {"LessOrEqual", Comparison<ops::kLessEqual>},
      {"Log", Unary<ops::kLog>},
      {"Max", Variadic<ops::kMaximum>},
      {"Mean", TranslateMean},
      {"Min", Variadic<ops::kMinimum>},
      {"Mish", TranslateMish},
      {"Mod", TranslateMod},
      {"Mul", Binary<ops::kMul>},
      {"Neg", [](NodeReader& node) { node.SetOutput(Negate(node, node.Input(0))); }},
      {"Not", TranslateNot},
      {"Or", Binary<ops::kMaximum>},
      {"Pow", TranslatePow},
      {"PRelu", Binary<ops::kPrelu>},
      {"Reciprocal", Unary<ops::kReciprocal>},
      {"Relu", TranslateRelu},
      {"Round", Unary<ops::kRound>},
      {"Selu", TranslateSelu},
      {"Sigmoid", Unary<ops::kLogistic>},
      {"Sign", TranslateSign},
      {"Sin", Unary<ops::kSin>},
      {"Sinh", Unary<ops::kSinh>},
      {"Softplus", Unary<ops::kSoftplus>},
      {"Softsign", TranslateSoftsign},
      {"Sqrt", Unary<ops::kSqrt>},
      {"Sub", Binary<ops::kSub>},
      {"Sum", Variadic<ops::kAdd>},
      {"Swish", [](NodeReader& node) { TranslateSwish(node, 1); }},
      {"Tan", Unary<ops::kTan>},
      {"Tanh", Unary<ops::kTanh>},
      {"ThresholdedRelu", TranslateThresholdedRelu},
      {"Where", TranslateWhere},
      {"Xor", Comparison<ops::kNotEqual>},
      {"com.microsoft.BiasGelu", AfterBias<ops::kGelu>},
      {"com.microsoft.FastGelu", AfterBias<ops::kGeluTanh>},
      {"com.microsoft.Gelu", Unary<ops::kGelu>},
      {"com.microsoft.QuickGelu", [](NodeReader& node) { TranslateSwish(node, 1.702F); }},
  };
}

}  // namespace octavo::onnx
