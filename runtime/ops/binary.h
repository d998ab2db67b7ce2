// Elementwise arithmetic on two broadcast operands, with a fused activation. Operands are float,
// quantized, or plain int32 or int64, which wrap around.

#pragma once

#include <cmath>
#include <cstdint>

#include "runtime/arithmetic.h"
#include "runtime/ops/common.h"

namespace octavo::ops {

extern const Family kBinaryFamily;

enum class BinaryKind : uint8_t {
  kAdd,
  kSub,
  kSquaredDifference,
  kMul,
  kDiv,    // Plain integers round toward zero.
  kPrelu,  // a < 0 ? a * b : a
  kMaximum,
  kMinimum,
  kPow,
  kFloorDiv,
  kFloorMod,
};

struct BinaryOperator : Operator {
  constexpr BinaryOperator(const char* stored_name, BinaryKind own_kind, OutputRange range,
                           Traits own_traits = {})
      : Operator{stored_name, &kBinaryFamily, {range}, own_traits}, kind(own_kind) {
    traits.elementwise = traits.arithmetic = true;
  }

  BinaryKind kind;
};

inline constexpr BinaryOperator kAdd{
    "add", BinaryKind::kAdd, OutputRange::kMeasured, {.sums = true, .fuses_activation = true}};
inline constexpr BinaryOperator kSub{
    "sub", BinaryKind::kSub, OutputRange::kMeasured, {.fuses_activation = true}};
inline constexpr BinaryOperator kSquaredDifference{
    "squared_difference", BinaryKind::kSquaredDifference, OutputRange::kMeasured};
inline constexpr BinaryOperator kMul{
    "mul", BinaryKind::kMul, OutputRange::kMeasured, {.fuses_activation = true}};
inline constexpr BinaryOperator kDiv{"div", BinaryKind::kDiv, OutputRange::kMeasured};
inline constexpr BinaryOperator kPrelu{"prelu", BinaryKind::kPrelu, OutputRange::kMeasured};
inline constexpr BinaryOperator kMaximum{"maximum", BinaryKind::kMaximum,
                                         OutputRange::kSameAsInputs};
inline constexpr BinaryOperator kMinimum{"minimum", BinaryKind::kMinimum,
                                         OutputRange::kSameAsInputs};
inline constexpr BinaryOperator kPow{"pow", BinaryKind::kPow, OutputRange::kNotQuantized};
inline constexpr BinaryOperator kFloorDiv{"floor_div", BinaryKind::kFloorDiv,
                                          OutputRange::kNotQuantized};
inline constexpr BinaryOperator kFloorMod{"floor_mod", BinaryKind::kFloorMod,
                                          OutputRange::kNotQuantized};

inline BinaryKind BinaryKindOf(const NodeView& node) {
  return static_cast<const BinaryOperator&>(node.op()).kind;
}

// For any kind but kPow, which IEEE 754 does not define to the bit.
OCTAVO_HOST_DEVICE float ApplyExactly(BinaryKind kind, float a, float b) {
  switch (kind) {
    case BinaryKind::kAdd: return a + b;
    case BinaryKind::kSub: return a - b;
    case BinaryKind::kSquaredDifference: return (a - b) * (a - b);
    case BinaryKind::kMul: return a * b;
    case BinaryKind::kDiv: return a / b;
    case BinaryKind::kPrelu: return a < 0 ? a * b : a;
    case BinaryKind::kMaximum: return a < b ? b : a;
    case BinaryKind::kMinimum: return b < a ? b : a;
    case BinaryKind::kFloorDiv: return static_cast<float>(std::floor(double{a} / b));
    default: break;
  }
  const float rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// A division by zero gives zero.
OCTAVO_SCALAR int64_t DivideIntegers(BinaryKind kind, int64_t a, int64_t b) {
  if (b == 0 || (b == -1 && kind == BinaryKind::kFloorMod)) return 0;
  if (b == -1) return static_cast<int64_t>(0 - static_cast<uint64_t>(a));
  const bool floors = kind != BinaryKind::kDiv && a % b != 0 && (a < 0) != (b < 0);
  return kind == BinaryKind::kFloorMod ? a % b + (floors ? b : 0) : a / b - (floors ? 1 : 0);
}

OCTAVO_SCALAR uint64_t WrappingPower(uint64_t base, int64_t exponent) {
  if (exponent < 0 && base * base != 1) return 0;
  uint64_t result = 1;
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, base *= base) {
    if ((bits & 1) != 0) result *= base;
  }
  return result;
}

// For plain integers. The result is then cut to their width.
OCTAVO_SCALAR uint64_t ApplyWrapping(BinaryKind kind, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (kind) {
    case BinaryKind::kAdd: return x + y;
    case BinaryKind::kSub: return x - y;
    case BinaryKind::kSquaredDifference: return (x - y) * (x - y);
    case BinaryKind::kMul: return x * y;
    case BinaryKind::kPrelu: return a < 0 ? x * y : x;
    case BinaryKind::kMaximum: return a < b ? y : x;
    case BinaryKind::kMinimum: return b < a ? y : x;
    case BinaryKind::kPow: return WrappingPower(x, b);
    default: return DivideIntegers(kind, a, b);
  }
}

// True asks an int16 sum of power-of-two scales to round each operand instead of the result.
inline constexpr Attribute<bool> kPowerOfTwo{"power_of_two", AttributeRole::kOptional};
// Brings one quantized operand to the scale that it shares with the other.
struct OperandScaling {
  int32_t zero_point;
  int32_t headroom;
  Multiplier multiplier;

  OCTAVO_SCALAR int32_t operator()(int32_t code) const {
    return Rescale(SaturatingShiftLeft(code - zero_point, headroom), multiplier);
  }
};

// "multipliers" holds the left operand's, the right one's and the result's. Products and
// quotients use only the last; prelu uses the first for what is not negative.
struct QuantizedBinary {
  BinaryKind kind;
  OperandScaling left;
  OperandScaling right;
  Multiplier result;
  OutputCodes codes;

  OCTAVO_SCALAR int32_t operator()(int32_t a, int32_t b) const {
    return codes.ToCode(Combine(a, b));
  }

 private:
  OCTAVO_SCALAR int64_t Combine(int32_t a, int32_t b) const {
    const int64_t x = a - left.zero_point;
    const int64_t y = b - right.zero_point;
    switch (kind) {
      case BinaryKind::kAdd: return RescaleLong(int64_t{left(a)} + right(b), result);
      case BinaryKind::kSub: return RescaleLong(int64_t{left(a)} - right(b), result);
      case BinaryKind::kSquaredDifference: {
        const int64_t difference = SaturateToInt32(int64_t{left(a)} - right(b));
        return RescaleLong(difference * difference, result);
      }
      case BinaryKind::kDiv:
        if (y == 0) return x * INT32_MAX;
        return RoundingShiftRight(x * result.fraction / y, 31 - result.shift);
      case BinaryKind::kPrelu: return x < 0 ? RescaleLong(x * y, result) : left(a);
      case BinaryKind::kMaximum: return x > y ? x : y;
      case BinaryKind::kMinimum: return x < y ? x : y;
      default: return RescaleLong(x * y, result);
    }
  }
};

// For a quantized node that passed CheckNode.
QuantizedBinary ReadQuantizedBinary(const NodeView& node);
// Reads "headroom" and the operand's multiplier, for a node that passed CheckOperandScaling.
OperandScaling ReadOperandScaling(const NodeView& node, int input);
// Both inputs are quantized, and "multipliers" holds `count` pairs.
Status CheckOperandScaling(const NodeView& node, size_t count);

}  // namespace octavo::ops
