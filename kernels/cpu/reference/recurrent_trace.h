// Shows what a fused recurrent node computes inside, by running the reference kernel itself.

#pragma once

#include "runtime/backend.h"
#include "runtime/ops/recurrent.h"

namespace octavo::reference {

// Where to write each gate's real values, and after those the cell's. Each needs room for
// batch × steps × cells of them.
struct RecurrentTrace {
  static constexpr int kCell = ops::kGateCount;

  float* next[kCell + 1];
};

// Runs the node. The frame's scratch memory holds four floats for each cell.
void TraceRecurrent(const NodeView& node, const Frame& frame, RecurrentTrace trace);

}  // namespace octavo::reference
