// Operators that pick or replace elements by indices, which are their second input. A negative
// index counts from the end, and one that is out of range fails the run.

#pragma once

#include "runtime/ops/common.h"

namespace octavo::ops {

// Each index picks a slice along "axis". The first "batch_dims" axes are shared with the indices.
extern const Family kGatherFamily;
inline constexpr int kIndices = 1, kUpdates = 2;
inline constexpr Operator kGather{"gather", &kGatherFamily, {OutputRange::kSameAsInputs}};
inline constexpr Attribute<int32_t> kBatchDims{"batch_dims", AttributeRole::kOptional};

// Each row of the indices addresses the input's leading axes. A scatter copies its input, and
// writes the slices of its third input there.
extern const Family kGatherNdFamily;
inline constexpr Operator kGatherNd{"gather_nd", &kGatherNdFamily, {OutputRange::kSameAsInputs}};
extern const Family kScatterNdFamily;
inline constexpr Operator kScatterNd{"scatter_nd", &kScatterNdFamily, {OutputRange::kSameAsInputs}};

// Each index addresses the element at its own position, but for "axis".
extern const Family kGatherElementsFamily;
inline constexpr Operator kGatherElements{
    "gather_elements", &kGatherElementsFamily, {OutputRange::kSameAsInputs}};
extern const Family kScatterElementsFamily;
inline constexpr Operator kScatterElements{
    "scatter_elements", &kScatterElementsFamily, {OutputRange::kSameAsInputs}};

}  // namespace octavo::ops
