// Reductions over any axes, and searches along one.

#pragma once

#include "runtime/ops/common.h"
#include "runtime/ops/walk.h"

namespace octavo::ops {

// Quantized, a mean or a sum is to_code(rescale(sum(x - zx) << headroom)), with 1 / n in the
// multiplier of a mean. A product rescales after each factor, which loses so much that recipes
// leave it in float. On bools, the maximum is "any" and the minimum is "all".
extern const Family kReduceFamily;
extern const Operator kMean;
extern const Operator kSum;
extern const Operator kProduct;
extern const Operator kReduceMax;
extern const Operator kReduceMin;

// In rising order.
inline constexpr AttributeSpec kAxes{"axes", AttributeType::kInts, AttributeSpec::kAnyCount,
                                     AttributeRole::kRequired};

// Result i combines the input's elements at kept[i] + reduced[j], for every j.
struct Reduction {
  Walk kept;
  Walk reduced;
};

// For a node whose shapes have been inferred.
Reduction ReadReduction(const NodeView& node);

// The index of the first extreme along "axis", which the output lacks; int32 or int64.
extern const Family kArgExtremeFamily;
extern const Operator kArgMax;
extern const Operator kArgMin;

// The "count" largest values along the last axis, largest first, and their indices. Of equal
// values the earlier comes first.
extern const Family kTopKFamily;
extern const Operator kTopK;
inline constexpr AttributeSpec kCount{"count", AttributeType::kInts, 1, AttributeRole::kRequired};

}  // namespace octavo::ops
