// Whether a layer's sums, for any data, stay within what the short forms of its epilogue take.

#pragma once

#include "kernels/cuda/commands/sums.h"

namespace octavo::cuda {

// For RescaleToByte, RescaleToInt16, and ToReal in 32 bits.
bool FoldsForBytes(const NodeView& node, const Vectors& weights);
bool FoldsForInt16(const NodeView& node, const Vectors& weights);
bool HasNarrowTotals(const NodeView& node, const Vectors& weights);

}  // namespace octavo::cuda
