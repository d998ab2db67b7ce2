// The call for an integer LSTM or GRU without peepholes, normalization or projection.

#pragma once

#include <cstdint>

#include "kernels/cpu/small/product.h"
#include "runtime/ops/recurrent.h"

namespace octavo::small {

struct RecurrentCall {
  static bool Describe(const NodeView& node, RecurrentCall& call);
  bool is_int8() const { return !wide && unpacked_bytes == 0; }
  // A word for each cell of each gate, and then the unpacked weights.
  uint64_t scratch_bytes() const {
    return uint64_t{sizeof(int16_t)} * ops::kGateCount * cells + unpacked_bytes;
  }
  void RunInt8(const CallMemory& memory) const;
  void Run(const CallMemory& memory) const;

  Product from_input[ops::kGateCount];  // Those before `first_gate` are unused.
  Product from_hidden[ops::kGateCount];
  Source sequence;
  Source first_hidden;  // Not for a GRU.
  Source first_cell;
  TensorId outputs[3];
  int32_t steps;
  int32_t batch;
  int32_t cells;
  int32_t first_gate;
  // The row of the sequences for the first step of the first item, and from it to the next ones.
  int32_t first_row;
  int32_t step_rows;
  int32_t item_rows;
  uint32_t unpacked_bytes;
  // As in ops::QuantizedCell.
  int32_t cell_bits;
  int32_t gate_shift;
  CodeRange cell_range;
  Multiplier hidden;
  int32_t zero_point;  // Of the hidden value.
  bool wide;
  bool gru;
  bool reset_after;
};

}  // namespace octavo::small
