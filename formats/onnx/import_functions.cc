// Elementwise functions that few models use, spelled out in those that we have.

#include <algorithm>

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

Value ReadBits(NodeReader& node, size_t index) {
  const TensorId x = node.Input(index);
  if (node.type(x) == DataType::kFloat32 || node.type(x) == DataType::kBool)
    throw Error("an input of {} is not supported", Name(node.type(x)));
  return {node, x};
}

// 1, 2, 4... in int64.
TensorId PowersOfTwo(NodeReader& node, int32_t count) {
  std::vector<int64_t> powers(count);
  for (int32_t i = 0; i < count; ++i) powers[i] = int64_t{1} << i;
  return node.Int64s({count}, powers);
}

// a & b, with the bits along a new axis.
Value SharedBits(NodeReader& node, const Value& a, const Value& b) {
  const DataType type = node.type(a);
  const TensorId powers = PowersOfTwo(node, std::min(ElementBits(type), 63));
  const auto bits = [&](const Value& x) {
    const Value wide = x.Cast(DataType::kInt64).Reshape(WithAxis(x.dims(), -1));
    return wide.Apply(ops::kFloorDiv, powers).Apply(ops::kFloorMod, 2);
  };
  const Value left = bits(a);
  const Value terms = left * bits(b) * powers;
  const Value sum = a.Like(Reduce(node, ops::kSum, terms, {node.rank(terms) - 1}, /*keep=*/false));
  if (type != DataType::kInt64) return sum.Cast(type);
  return (sum + node.Int64s({}, {INT64_MIN})).Where(a.AtLeast(b).Below(0), sum);
}

// A sum counts each shared bit twice, where "or" counts it once and "exclusive or" not at all.
template <int kSurplus>
void TranslateUnion(NodeReader& node) {
  const Value a = ReadBits(node, 0);
  const Value b = ReadBits(node, 1);
  const Value sum = a + b;
  node.SetOutput(sum - SharedBits(node, a, b) * kSurplus);
}

void TranslateBitwiseAnd(NodeReader& node) {
  const Value a = ReadBits(node, 0);
  node.SetOutput(SharedBits(node, a, ReadBits(node, 1)));
}

// Of our types it takes only uint8.
void TranslateBitShift(NodeReader& node) {
  const Value x = ReadBits(node, 0);
  if (node.type(x) != DataType::kUInt8)
    throw Error("an input of {} is not supported", Name(node.type(x)));
  const Value distance = ReadBits(node, 1).Cast(DataType::kInt32).AtMost(8);
  const Value factor = x.Like(PowersOfTwo(node, 9)).Apply(ops::kGather, distance);
  const bool left = node.Choice("direction", {"LEFT", "RIGHT"}) == 0;
  node.SetOutput(
      x.Cast(DataType::kInt64).Apply(left ? ops::kMul : ops::kDiv, factor).Cast(DataType::kUInt8));
}

}  // namespace

Translators FunctionTranslators() {
  return {
      {"Acos", Translate<Acos>},
      {"Acosh", Translate<Acosh>},
      {"Asin", Translate<Asin>},
      {"Asinh", Translate<Asinh>},
      {"Atanh", Translate<Atanh>},
      {"BitShift", TranslateBitShift},
      {"BitwiseAnd", TranslateBitwiseAnd},
      {"BitwiseNot", [](NodeReader& node) { node.SetOutput(-1 - ReadBits(node, 0)); }},
      {"BitwiseOr", TranslateUnion<1>},
      {"BitwiseXor", TranslateUnion<2>},
      {"Cosh", Translate<Cosh>},
      {"Shrink", TranslateShrink},
  };
}

}  // namespace octavo::onnx
