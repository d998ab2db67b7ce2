// Figures that describe a model.

#pragma once

#include <cstdint>

#include "runtime/model.h"

namespace octavo {

// The activation type that a node computes in. A conversion counts as its integer side.
DataType ComputeType(const NodeView& node);

int64_t Macs(const NodeView& node);
int64_t Macs(const Model& model);
int64_t WeightBytes(const Model& model);

// Whether the node only changes how values are stored.
bool IsConversion(const Operator& op);
// Whether the operator exists only for ranges that are found at run time.
bool IsForDynamicRanges(const Operator& op);

}  // namespace octavo
