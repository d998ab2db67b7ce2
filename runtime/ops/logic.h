// Comparisons, logic and selection, on broadcast operands.

#pragma once

#include <cstdint>

#include "runtime/operator.h"

namespace octavo::ops {

// Two operands of one type give a bool. Quantized ones go through OperandScaling first. On bools,
// `not_equal` is exclusive or, and `equal` to false is negation.
extern const Family kCompareFamily;

struct CompareOperator : Operator {
  // The outcomes for which the result is true. Unordered operands include a NaN.
  enum Outcome : uint8_t { kBelow = 1, kSame = 2, kAbove = 4, kUnordered = 8 };

  constexpr CompareOperator(const char* stored_name, int true_outcomes)
      : Operator{stored_name, &kCompareFamily, {OutputRange::kMeasured}, {.elementwise = true}},
        outcomes(true_outcomes) {}

  template <typename T>
  static constexpr Outcome OutcomeOf(T a, T b) {
    return a < b ? kBelow : a > b ? kAbove : a == b ? kSame : kUnordered;
  }
  template <typename T>
  constexpr bool Holds(T a, T b) const {
    return (outcomes & OutcomeOf(a, b)) != 0;
  }

  int outcomes;
};

inline constexpr CompareOperator kEqual{"equal", CompareOperator::kSame};
inline constexpr CompareOperator kNotEqual{"not_equal", ~CompareOperator::kSame};
inline constexpr CompareOperator kLess{"less", CompareOperator::kBelow};
inline constexpr CompareOperator kLessEqual{"less_equal",
                                            CompareOperator::kBelow | CompareOperator::kSame};

// condition ? second input : third input
extern const Family kSelectFamily;
inline constexpr int kIfTrue = 1, kIfFalse = 2;
inline constexpr Operator kSelect{
    "select", &kSelectFamily, {OutputRange::kSameAsInputs}, {.elementwise = true}};
// The same, with one value for a condition. An interpreter for open shapes skips the nodes that
// only the other input needs, and those need not even be valid at the present extents.
inline constexpr Operator kBranch{"branch", &kSelectFamily, {OutputRange::kSameAsInputs}};

}  // namespace octavo::ops
