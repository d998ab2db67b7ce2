// An 8-bit 3 x 3 depthwise convolution, whose window slides along the rows in registers.
//
// Nothing is staged. A vector of bytes from each row is zipped into words that hold a column of the
// window, as in a DepthwisePlan's bands, and at stride 1 two output rows share them. On a Zen 5
// that takes about two thirds of the time of bands, and at stride 2 half.
//
// A block is a vector of channels. A last half or quarter fills the vector with that many pieces,
// from places spread along the row. Where the channels do not divide so, the last block overlaps
// the one before:
//
//   channels   0 ....................... 63 | 64 ........ 89
//   blocks     [           64             ]
//                                       [    32 x 2 pieces ]

#pragma once

#include "kernels/cpu/tuned/gemm_plan.h"

namespace octavo::tuned {

// It is used as a GemmPlan is.
class SlidingPlan {
 public:
  static constexpr Form kForm = Form::kDepthwise;
  static constexpr Packed kPacked = Packed::kSliding;
  static constexpr int kVariants = 1;

  static bool Suits(const Microkernels& kernels, const Layer& layer);
  static std::optional<SlidingPlan> LayOut(const Microkernels& kernels, const Layer& layer,
                                           const Arithmetic& arithmetic, int variant);
  static uint64_t layout() { return 0; }
  bool Schedule(PrepareContext& context);

  size_t packed_bytes() const;
  static size_t scratch_bytes() { return 0; }
  void Pack(const LayerValues& values, std::byte* packed) const;
  void Run(const Frame& frame, const GemmPlan::Operands& operands) const;

 private:
  SlidingPlan(const Microkernels& kernels, const Layer& layer, const Arithmetic& arithmetic)
      : kernels_(&kernels), layer_(layer), arithmetic_(arithmetic) {}

  int32_t stride() const { return layer_.shape.window.rows.stride; }
  int32_t vector_bytes() const { return 4 * kernels_->lanes; }
  size_t BlockBytes() const { return size_t{4} * SlidingVectors(stride()) * vector_bytes(); }
  // Calls `visit(first channel, pieces)`.
  template <typename Visit>
  void ForEachBlock(const Visit& visit) const;

  const Microkernels* kernels_;
  Layer layer_;
  Arithmetic arithmetic_;
  int32_t strip_rows_ = 0;
  WorkSplit split_;
};

}  // namespace octavo::tuned
