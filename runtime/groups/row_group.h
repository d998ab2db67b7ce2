// Finds the nodes that a back end may run as one pass over each row of a float tensor.
//
// They are neighbours in execution order, each reads the result of the one before, and any may be
// missing:
//
//   layer ─ add ─ activation ─ mul ─┬─ layer norm ─┬─ mul ─ add ─┬─ quantize
//                                   ▼              ▼             ▼
//                               activated      normalized      scaled
//
// Each of those three is stored only if it is the last result, or if a node outside reads it.
// The layer has a scale for each row of its input, and so has the quantize for its output. The
// first add takes a residual or any other rows, and the first mul the other half of a gated MLP.
// The second mul and add take vectors. Every step is exact or in float32_steps.h, so fusing changes
// no bit.

#pragma once

#include "runtime/backend.h"
#include "runtime/float32_steps.h"
#include "runtime/ops/row_scales.h"

namespace octavo {

struct RowGroup {
  // Whether it holds more than exact arithmetic, which needs no kernel of this kind.
  bool is_worthwhile() const {
    return activation != float32_steps::Function::kNone || norm_gains.present() || codes.present();
  }

  int nodes = 0;
  int32_t rows = 0;
  int32_t length = 0;

  Operand source;  // Without a layer.
  Operand addend;
  int32_t addend_rows = 1;  // They repeat.
  ops::RealRange addend_clamp = {-INFINITY, INFINITY};
  float32_steps::Function activation = float32_steps::Function::kNone;
  Operand gate;  // It has the shape of the rows.
  Operand activated;
  Operand norm_gains;
  Operand norm_offsets;
  float epsilon = 0;
  bool rms = false;
  Operand normalized;
  Operand gains;
  Operand shifts;
  Operand scaled;
  Operand codes;
  ops::RowLayout layout;
};

// The longest group that starts with the node on offer. It may have no nodes.
RowGroup FindRowGroup(const PrepareContext& context);

}  // namespace octavo
