// Functions of one element that few models use, spelled out in those that we have.

#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

// log(1 + x). The quotient undoes the rounding of the sum, which would swamp a small x.
Value Log1p(const Value& x) {
  const Value sum = x + 1;
  const Value added = sum - 1;
  const Value is_small = added.Compare(ops::kEqual, 0);
  const Value correction = (x / x.Like(1).Where(is_small, added)).Where(x.Below(1), 1);
  return x.Where(is_small, sum.Apply(ops::kLog) * correction);
}

// sqrt(1 - x^2)
Value OtherSide(const Value& x) {
  const Value below = 1 - x;
  return (below * (x + 1)).Apply(ops::kSqrt);
}

// By the tangent of half the angle, which stays finite.
Value Asin(const Value& x) { return (x / (OtherSide(x) + 1)).Apply(ops::kAtan) * 2; }

Value Acos(const Value& x) {
  const Value below = 1 - x;
  return (below / (x + 1)).Apply(ops::kSqrt).Apply(ops::kAtan) * 2;
}

Value Cosh(const Value& x) {
  const Value growth = x.Apply(ops::kAbs).Apply(ops::kExp);
  return (growth + growth.Apply(ops::kReciprocal)) * 0.5;
}

Value Asinh(const Value& x) {
  const Value size = x.Apply(ops::kAbs);
  // Past this the share is 1 in float32, and the square could overflow.
  const Value bounded = size.AtMost(1e9);
  const Value share = bounded / ((bounded.Apply(ops::kSquare) + 1).Apply(ops::kSqrt) + 1);
  const Value result = Log1p(size * (share + 1));
  return result * x.Apply(ops::kSign);
}

Value Acosh(const Value& x) {
  const Value above = x - 1;
  const Value root = above.Apply(ops::kSqrt);
  return Log1p(above + root * (x + 1).Apply(ops::kSqrt));
}

Value Atanh(const Value& x) {
  const Value size = x.Apply(ops::kAbs);
  const Value result = Log1p(size / (1 - size) * 2) * 0.5;
  return result * x.Apply(ops::kSign);
}

template <Value (*kFunction)(const Value&)>
void Translate(NodeReader& node) {
  node.SetOutput(kFunction(Value(node, node.Input(0))));
}

void TranslateShrink(NodeReader& node) {
  const Value x = Value(node, node.Input(0)).Cast(DataType::kFloat32);
  const float bias = node.Real("bias", 0);
  const float limit = node.Real("lambd", 0.5F);
  const Value is_high = x.Above(limit);
  const Value is_low = x.Below(-limit);
  const Value high = (x - bias).Where(is_high, 0);
  node.SetOutput((x + bias).Where(is_low, high).Cast(node.type(node.Input(0))));
}

}  // namespace

Translators FunctionTranslators() {
  return {{"Acos", Translate<Acos>},   {"Acosh", Translate<Acosh>}, {"Asin", Translate<Asin>},
          {"Asinh", Translate<Asinh>}, {"Atanh", Translate<Atanh>}, {"Cosh", Translate<Cosh>},
          {"Shrink", TranslateShrink}};
}

}  // namespace octavo::onnx
