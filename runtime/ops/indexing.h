// Operators that pick or replace elements by indices, which are their second input. A negative
// index counts from the end, and one that is out of range fails the run.

#pragma once

#include "runtime/ops/common.h"

namespace octavo::ops {

// Each index picks a slice along "axis". The first "batch_dims" axes are shared with the indices.
extern const Family kGatherFamily;
extern const Operator kGather;
inline constexpr AttributeSpec kBatchDims{"batch_dims", AttributeType::kInts, 1,
                                          AttributeRole::kOptional};

// Each row of the indices addresses the input's leading axes. A scatter copies its input, and
// writes the slices of its third input there.
extern const Family kGatherNdFamily;
extern const Operator kGatherNd;
extern const Family kScatterNdFamily;
extern const Operator kScatterNd;

// Each index addresses the element at its own position, but for "axis".
extern const Family kGatherElementsFamily;
extern const Operator kGatherElements;
extern const Family kScatterElementsFamily;
extern const Operator kScatterElements;

}  // namespace octavo::ops
