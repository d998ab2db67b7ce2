// The same elements under another shape.

#pragma once

#include "runtime/operator.h"

namespace octavo::ops {

extern const Family kReshapeFamily;
extern const Operator kReshape;

// The output's extents. One may be -1, which stands for whatever makes the sizes agree.
inline constexpr AttributeSpec kShape{"shape", AttributeType::kInts, AttributeSpec::kAnyCount,
                                      AttributeRole::kRequired};

}  // namespace octavo::ops
