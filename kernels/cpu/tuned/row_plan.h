// One row of bytes times a matrix, as in a dense layer at batch 1.
//
// Each weight is used once, so the time is that of reading them. Nothing is staged, the whole layer
// is one call, and the constants are packed without the vectors that this finish does not read.

#pragma once

#include "kernels/cpu/tuned/gemm_plan.h"

namespace octavo::tuned {

// It is used as a GemmPlan is.
class RowPlan {
 public:
  static constexpr Form kForm = Form::kRow;

  // Empty for any other layer, and for one that is worth sharing among threads.
  static std::optional<RowPlan> Make(PrepareContext& context, const Microkernels& kernels,
                                     const Layer& layer, const Arithmetic& arithmetic);

  size_t packed_bytes() const;
  static size_t scratch_bytes() { return 0; }
  void Pack(const LayerValues& values, std::byte* packed) const;
  void Run(const Frame& /*frame*/, const GemmPlan::Operands& operands) const {
    kernels_->row(task_, operands.input, operands.packed, operands.output);
  }

 private:
  RowPlan(const Microkernels& kernels, const Layer& layer, const Arithmetic& arithmetic);

  size_t BlockBytes(int vectors) const;

  const Microkernels* kernels_;
  RowTask task_;
  Layer layer_;
  Arithmetic arithmetic_;
};

}  // namespace octavo::tuned
