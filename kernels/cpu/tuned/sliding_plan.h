// A 3 x 3 depthwise convolution, whose window slides along the rows in registers.
//
// Nothing is staged. A vector of values from each row is zipped into words that hold a column of
// the window, as in a DepthwisePlan's bands, and at stride 1 two output rows share them. For bytes
// on a Zen 5 that takes about two thirds of the time of bands, and at stride 2 half.
//
// A block is one such vector of channels. Where the target can, a last half or quarter fills the
// vector with that many pieces, from places spread along the row. Where the channels do not divide
// so, the last block overlaps the one before:
//
//   channels   0 ....................... 63 | 64 ........ 89
//   blocks     [           64             ]
//                                       [ 32, in two pieces ]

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

  SlidingLayout block_layout() const {
    return {arithmetic_.word, arithmetic_.epilogue, layer_.shape.window.rows.stride};
  }
  const auto& microkernels() const {
    return kernels_
        ->sliding[static_cast<int>(arithmetic_.word)][static_cast<int>(arithmetic_.epilogue)];
  }
  bool has_pieces() const { return microkernels()[1] != nullptr; }
  int32_t block_channels() const { return block_layout().vectors() * kernels_->lanes; }
  size_t vector_bytes() const { return size_t{4} * kernels_->lanes; }
  size_t BlockBytes() const {
    return vector_bytes() * block_layout().vectors() * block_layout().packed_vectors();
  }
  void PackChannel(const LayerValues& values, int32_t channel, int lane,
                   std::byte* constants) const;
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
