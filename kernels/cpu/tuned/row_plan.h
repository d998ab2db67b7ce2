// One row of bytes times a matrix, as in a dense layer or a recurrent step at batch 1.
//
// Each weight is used once, so the time is that of reading them. Nothing is staged, a small layer
// is one call, and the constants are packed without the vectors that its epilogue does not read.

#pragma once

#include "kernels/cpu/tuned/gemm_plan.h"

namespace octavo::tuned {

// It is used as a GemmPlan is.
class RowPlan {
 public:
  static constexpr Form kForm = Form::kRow;
  static constexpr Packed kPacked = Packed::kRow;
  static constexpr int kVariants = 1;

  static bool Suits(const Microkernels& kernels, const Layer& layer);
  static std::optional<RowPlan> LayOut(const Microkernels& kernels, const Layer& layer,
                                       const Arithmetic& arithmetic, int variant);
  static uint64_t layout() { return 0; }
  // Takes its tables from `context`. False if the variant does not suit the extents.
  bool Schedule(PrepareContext& context);

  size_t packed_bytes() const;
  static size_t scratch_bytes() { return 0; }
  void Pack(const LayerValues& values, std::byte* packed) const;
  // A caller that runs the layer again and again should change direction each time: of weights that
  // outgrow the cache, those that were read last are still there.
  void Run(const Frame& frame, const GemmPlan::Operands& operands, bool backwards = false) const {
    if (tasks_ > 1 || backwards || task_.epilogue == Epilogue::kSums)
      return RunPieces(frame, operands, backwards);
    kernels_->row(task_, operands.input, operands.packed, operands.output);
  }

 private:
  RowPlan(const Microkernels& kernels, const Layer& layer, const Arithmetic& arithmetic);

  size_t words() const { return DivideUp(task_.bytes, 4); }
  size_t packed_words() const { return DivideUp(task_.bytes, task_.nibbles ? 8 : 4); }
  size_t BlockBytes(int vectors) const;
  void RunPieces(const Frame& frame, const GemmPlan::Operands& operands, bool backwards) const;

  const Microkernels* kernels_;
  RowTask task_;
  int tasks_ = 1;
  int32_t piece_blocks_ = 1;  // Going backwards, this many blocks of four vectors are one call.
  Layer layer_;
  Arithmetic arithmetic_;
};

}  // namespace octavo::tuned
