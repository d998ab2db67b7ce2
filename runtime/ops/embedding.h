// Picks rows of a quantized table, and gives their real values.
//
//   inputs   a constant int8 or int4 table [rows, width], with one scale, one for each row, or
//            two-level ones; indices, of which negative ones count from the end
//   output   float32 [the indices' shape, width]

#pragma once

#include "runtime/operator.h"

namespace octavo::ops {

extern const Family kEmbeddingFamily;
inline constexpr Operator kEmbedding{"embedding", &kEmbeddingFamily, {}};

}  // namespace octavo::ops
