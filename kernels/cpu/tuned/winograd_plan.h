// A 3 x 3 convolution at stride 1, by Winograd's F(2 x 2, 3 x 3), in exact integers.
//
// A patch of 4 x 4 inputs d gives 2 x 2 outputs, with 16 products for each pair of channels in
// place of 36. Along one axis, with the weights g doubled so that nothing is halved:
//
//   m = (d0 - d2, d1 + d2, d2 - d1, d1 - d3) * (2 g0, g0 + g1 + g2, g0 - g1 + g2, 2 g2)
//   2 y0 = m0 + m1 + m2        2 y1 = m1 - m2 - m3
//
// Both axes together give four times each sum. The factors need 11 and 12 bits, so this pays only
// where 8-bit values are widened to pairs anyway.

#pragma once

#include "kernels/cpu/tuned/gemm_plan.h"

namespace octavo::tuned {

// It is used as a GemmPlan is.
class WinogradPlan {
 public:
  static constexpr Form kForm = Form::kMatrix;
  static constexpr Packed kPacked = Packed::kWinograd;
  static constexpr int kVariants = 1;

  // By its shape and the instruction set. LayOut may still decline.
  static bool Suits(const Microkernels& kernels, const Layer& layer);
  static std::optional<WinogradPlan> LayOut(const Microkernels& kernels, const Layer& layer,
                                            const Arithmetic& arithmetic, int variant);
  static uint64_t layout() { return 0; }
  // Takes its tables from `context`. False if the variant does not suit the extents.
  bool Schedule(PrepareContext& context);

  size_t packed_bytes() const;
  size_t scratch_bytes() const { return split_.tasks * task_scratch_; }
  void Pack(const LayerValues& values, std::byte* packed) const;
  void Run(const Frame& frame, const GemmPlan::Operands& operands) const;

 private:
  WinogradPlan(const Microkernels& kernels, const Layer& layer, const Arithmetic& arithmetic);

  // Each is for one vector of channels.
  size_t ConstantBytes() const { return size_t{4} * kernels_->lanes * kConstantKinds; }
  size_t NarrowBytes() const { return size_t{2} * kernels_->lanes * 9 * words_; }
  size_t TransformedBytes() const {
    return 16 * (size_t{4} * kernels_->lanes * words_ + kWinogradGap);
  }
  size_t PackedBytes() const {
    return ConstantBytes() + (transforms_late_ ? NarrowBytes() : TransformedBytes());
  }

  void RunStrip(const GemmPlan::Operands& operands, size_t image, int32_t first_row, Range blocks,
                std::byte* scratch) const;

  const Microkernels* kernels_;
  Layer layer_;
  Arithmetic arithmetic_;
  Staging staging_;

  int32_t words_;        // Of one pixel's channels.
  int32_t vectors_;      // Of all output channels. A block is two, or else the last one.
  int32_t row_patches_;  // Side by side.
  size_t patch_bytes_;   // From one transformed patch to the next.
  // The weights are packed as bytes, and each block is transformed when its turn comes.
  bool transforms_late_;

  int32_t strip_rows_ = 0;  // Of outputs. It is even.
  WorkSplit split_;
  // A task's scratch is the staged rows, then the patches, then any transformed block.
  size_t patches_offset_ = 0;
  size_t weights_offset_ = 0;
  size_t task_scratch_ = 0;
};

}  // namespace octavo::tuned
