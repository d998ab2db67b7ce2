// The same elements under another shape.

#pragma once

#include "runtime/operator.h"

namespace octavo::ops {

extern const Family kReshapeFamily;
inline constexpr Operator kReshape{
    "reshape",
    &kReshapeFamily,
    {OutputRange::kSameAsInputs},
    {.moves_data = true, .rearranges = true, .commutes_with_clamp = true}};

// The output's extents. One may be -1, which stands for whatever makes the sizes agree.
inline constexpr ListAttribute<int32_t> kShape{"shape", AttributeRole::kRequired};

}  // namespace octavo::ops
