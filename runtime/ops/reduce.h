// Reductions over any axes, and searches and running sums along one.

#pragma once

#include <algorithm>
#include <type_traits>

#include "runtime/ops/common.h"
#include "runtime/ops/walk.h"

namespace octavo::ops {

// Quantized, a mean or a sum is to_code(rescale(sum(x - zx) << headroom)), with 1 / n in the
// multiplier of a mean. A product rescales after each factor, which loses so much that recipes
// leave it in float. On bools, the maximum is "any" and the minimum is "all".
extern const Family kReduceFamily;
inline constexpr Operator kMean{
    "mean", &kReduceFamily, {OutputRange::kMeasured}, {.sums = true, .reduces = true}};
inline constexpr Operator kSum{
    "sum", &kReduceFamily, {OutputRange::kMeasured}, {.sums = true, .reduces = true}};
inline constexpr Operator kProduct{"product", &kReduceFamily, {}, {.reduces = true}};
inline constexpr Operator kReduceMax{
    "reduce_max", &kReduceFamily, {OutputRange::kSameAsInputs}, {.reduces = true}};
inline constexpr Operator kReduceMin{
    "reduce_min", &kReduceFamily, {OutputRange::kSameAsInputs}, {.reduces = true}};

// In rising order.
inline constexpr ListAttribute<int32_t> kAxes{"axes", AttributeRole::kRequired};

// Result i combines the input's elements at kept[i] + reduced[j], for every j.
struct Reduction {
  Walk kept;
  Walk reduced;
};

// For a node whose shapes have been inferred.
Reduction ReadReduction(const NodeView& node);

// One result of `reduce_max` or `reduce_min`, over the elements of `x` that the walk visits.
// `x` is a pointer, or anything else whose subscripts give a T.
template <typename T, typename Elements>
OCTAVO_SCALAR T ExtremeOf(Elements x, const Walk& walk, bool largest) {
  T best = x[0];
  walk.ForEach([&](int32_t i) { best = largest ? std::max(best, x[i]) : std::min(best, x[i]); });
  return best;
}

// The same for a sum, product or mean of floats, which is taken in double, or of plain integers.
template <typename T, typename Elements>
OCTAVO_SCALAR T TotalOf(Elements x, const Walk& walk, bool product, bool mean) {
  constexpr bool kFloat = std::is_floating_point_v<T>;
  std::conditional_t<kFloat, double, uint64_t> total = product ? 1 : 0;
  walk.ForEach([&](int32_t i) { total = product ? total * x[i] : total + x[i]; });
  const auto signed_total = static_cast<std::conditional_t<kFloat, double, int64_t>>(total);
  return static_cast<T>(mean ? signed_total / walk.size() : signed_total);
}

// The index of the first extreme along "axis", which the output lacks; int32 or int64.
extern const Family kArgExtremeFamily;
inline constexpr Operator kArgMax{
    "arg_max", &kArgExtremeFamily, {OutputRange::kMeasured}, {.reduces = true}};
inline constexpr Operator kArgMin{
    "arg_min", &kArgExtremeFamily, {OutputRange::kMeasured}, {.reduces = true}};

// The "count" largest values along the last axis, largest first, and their indices. Of equal
// values the earlier comes first.
extern const Family kTopKFamily;
inline constexpr int kTopIndices = 1;  // Among the outputs.
inline constexpr Operator kTopK{"top_k", &kTopKFamily, {OutputRange::kSameAsInputs}};
inline constexpr Attribute<int32_t> kCount{"count", AttributeRole::kRequired};

// Each result is the sum of the elements along "axis", up to and including its own. They are
// float32, which is added in that order, or plain int32 or int64, which wraps around.
extern const Family kCumulativeSumFamily;
inline constexpr Operator kCumulativeSum{"cumulative_sum", &kCumulativeSumFamily, {}};
// True leaves each result's own element out.
inline constexpr Attribute<bool> kExclusive{"exclusive", AttributeRole::kOptional};
// True starts at the last element.
inline constexpr Attribute<bool> kFromEnd{"from_end", AttributeRole::kOptional};

// Writes the running sums of one of the axis.outer * axis.inner lines along the axis.
template <typename T>
OCTAVO_SCALAR void AccumulateLine(const T* input, T* output, const AxisSplit& axis, int32_t line,
                                  bool exclusive, bool from_end) {
  using Sum = std::conditional_t<std::is_floating_point_v<T>, T, uint64_t>;
  const int32_t first = line / axis.inner * axis.extent * axis.inner + line % axis.inner;
  Sum sum = 0;
  for (int32_t i = 0; i < axis.extent; ++i) {
    const int32_t at = first + (from_end ? axis.extent - 1 - i : i) * axis.inner;
    const Sum before = sum;
    sum += static_cast<Sum>(input[at]);
    output[at] = static_cast<T>(exclusive ? before : sum);
  }
}

}  // namespace octavo::ops
