// Fits a LinearSum to a quantized `add` or `sub`.
//
// The operator rounds three times on the way, but those roundings move a result by about 2^-19 of
// a step. So only a few of the 65,536 pairs lie close enough to a boundary to care, and factors
// beside the real ones nearly always put each of them on its right side.

#pragma once

#include <optional>

#include "kernels/cuda/commands/bytes.h"
#include "runtime/ops/binary.h"

namespace octavo::cuda {

// For operands and results of int8. Once clamped to the function's range, the sum has its bits for
// every pair. There is none for other functions, or if no factors were found.
std::optional<LinearSum> FitLinearSum(const ops::QuantizedBinary& function, bool own_is_left);

}  // namespace octavo::cuda
