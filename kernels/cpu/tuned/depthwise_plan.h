// A depthwise convolution, planned over flat rows.
//
// Staging deals the columns out by stride, so each tap of an output row is one contiguous run of
// pixels and channels. Vectors then stay full however few channels there are: their weights repeat
// with the least common multiple of the channels and the block.

#pragma once

#include "kernels/cpu/tuned/gemm_plan.h"

namespace octavo::tuned {

// It is used as a GemmPlan is.
class DepthwisePlan {
 public:
  static std::optional<DepthwisePlan> Make(PrepareContext& context, const Microkernels& kernels,
                                           const Layer& layer, const Arithmetic& arithmetic);

  size_t packed_bytes() const { return blocks_ * BlockBytes(); }
  size_t scratch_bytes() const { return tasks_ * task_scratch_; }
  void Pack(const LayerValues& values, std::byte* packed) const;
  void Run(const Frame& frame, const GemmPlan::Operands& operands) const;

 private:
  DepthwisePlan(const Microkernels& kernels, const Layer& layer, const Arithmetic& arithmetic)
      : kernels_(&kernels), layer_(layer), arithmetic_(arithmetic) {}

  int32_t words() const {
    return static_cast<int32_t>(DivideUp(layer_.shape.taps(), ValuesPerWord(arithmetic_.word)));
  }
  size_t BlockBytes() const {
    return size_t{16} * kernels_->lanes * (ConstantCount(arithmetic_.finish) + words());
  }
  void RunStrip(const GemmPlan::Operands& operands, int32_t strip, std::byte* scratch) const;

  const Microkernels* kernels_;
  Layer layer_;
  Arithmetic arithmetic_;
  Staging staging_;
  int32_t period_ = 0;
  int32_t blocks_ = 0;
  int32_t strip_rows_ = 0;
  int32_t strips_ = 0;  // In each image.
  int tasks_ = 1;
  size_t task_scratch_ = 0;
  const int32_t* tap_offsets_ = nullptr;
};

}  // namespace octavo::tuned
