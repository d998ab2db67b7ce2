// A 3 x 3 convolution at stride 1 in Winograd's form, in exact integers.
//
// For each pair of channels, a patch of 4 x 4 outputs takes 36 products in place of 144, and one of
// 2 x 2 takes 16 in place of 36. simd/winograd_forms.h has the formulas. The factors need 16 bits,
// so the large patch gains a factor of 2 over products of bytes, and of 4 where bytes are widened
// anyway. It leaves 26 bits for a sum, and the small one 30.

#pragma once

#include "kernels/cpu/tuned/gemm_plan.h"

namespace octavo::tuned {

// It is used as a GemmPlan is.
class WinogradPlan {
 public:
  static constexpr Form kForm = Form::kWinograd;
  static constexpr Packed kPacked = Packed::kWinograd;
  static constexpr int kVariants = 2;  // Each is a PatchSize.

  // By its shape and the instruction set. LayOut may still decline.
  static bool Suits(const Microkernels& kernels, const Layer& layer);
  static std::optional<WinogradPlan> LayOut(const Microkernels& kernels, const Layer& layer,
                                            const Arithmetic& arithmetic, int variant);
  uint64_t layout() const { return transforms_late_ ? 0 : side_; }
  // Takes its tables from `context`. False if the variant does not suit the extents.
  bool Schedule(PrepareContext& context);

  size_t packed_bytes() const;
  size_t scratch_bytes() const { return split_.tasks * task_scratch_; }
  void Pack(const LayerValues& values, std::byte* packed) const;
  void Run(const Frame& frame, const GemmPlan::Operands& operands) const;

 private:
  WinogradPlan(const Microkernels& kernels, const Layer& layer, const Arithmetic& arithmetic,
               PatchSize size);

  size_t places() const { return size_t{1} * (side_ + 2) * (side_ + 2); }
  // Each is for one vector of channels.
  size_t ConstantBytes() const { return size_t{4} * kernels_->lanes * kConstantKinds; }
  size_t NarrowBytes() const { return size_t{2} * kernels_->lanes * 9 * words_; }
  size_t TransformedBytes() const {
    return places() * (size_t{4} * kernels_->lanes * words_ + kWinogradGap);
  }
  size_t PackedBytes() const {
    return ConstantBytes() + (transforms_late_ ? NarrowBytes() : TransformedBytes());
  }
  int64_t ImagePatches() const;
  // Whether the target has this form, and the layer's sums are within its limit.
  bool IsPossible() const;
  int64_t Cost() const;
  // Whether it costs less than what would be tried after it: small patches, and a GemmPlan.
  bool IsCheapest() const;

  void RunStrip(const GemmPlan::Operands& operands, size_t image, int32_t first_row, Range blocks,
                std::byte* scratch) const;

  const Microkernels* kernels_;
  const WinogradKernels* form_;
  Layer layer_;
  Arithmetic arithmetic_;
  Staging staging_;

  int32_t side_;         // Of a patch's outputs.
  int32_t words_;        // Of one pixel's channels.
  int32_t vectors_;      // Of all output channels. A block is two, or else the last one.
  int32_t row_patches_;  // Side by side.
  size_t patch_bytes_;   // From one transformed patch to the next.
  // The weights are packed as bytes, and each block is transformed when its turn comes.
  bool transforms_late_ = false;

  int32_t strip_rows_ = 0;  // Of outputs, in whole patches.
  WorkSplit split_;
  // A task's scratch is the staged rows or the products, then the patches, then any transformed
  // block.
  size_t patches_offset_ = 0;
  size_t weights_offset_ = 0;
  size_t task_scratch_ = 0;
};

}  // namespace octavo::tuned
