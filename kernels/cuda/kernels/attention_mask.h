// One query's mask, read an entry at a time. The rules are those of ops::attention::ReadMask.

#pragma once

#include "kernels/cuda/commands/attention.h"
#include "kernels/cuda/kernels/lanes.h"

namespace octavo::cuda {

class QueryMask {
 public:
  // `peak` is what FindPeak gives for that query.
  OCTAVO_DEVICE QueryMask(const AttentionNode& node, Divisor::Parts head, int32_t row,
                          float peak = 0)
      : node_(node),
        start_(static_cast<int32_t>(node.shape.mask.Start(head.quotient, head.remainder, row))),
        peak_(peak) {}

  // Finds the largest entry, where true counts as 1. The whole warp calls it.
  OCTAVO_DEVICE float FindPeak() {
    if (mask().data == nullptr) return peak_;
    peak_ = -INFINITY;
    for (int32_t key = lanes::Own(); key < node_.shape.keys.count; key += kWarp)
      peak_ = std::max(peak_, Entry(key));
    return peak_ = lanes::Max(peak_);
  }

  OCTAVO_DEVICE bool is_float() const {
    return mask().data != nullptr && mask().type == DataType::kFloat32;
  }

  OCTAVO_DEVICE bool is_uniform() const {
    if (mask().data == nullptr) return false;
    return is_float() ? peak_ <= ops::kAbsorbsScores
                      : peak_ == 0 && node_.empty_rows == ops::EmptyRows::kUniform;
  }

  OCTAVO_DEVICE float Entry(int32_t key) const {
    if (is_float()) return static_cast<const float*>(mask().data)[start_ + key];
    return static_cast<const uint8_t*>(mask().data)[start_ + key] != 0 ? 1 : 0;
  }

  OCTAVO_DEVICE int32_t Offset(int32_t key) const {
    if (mask().data == nullptr) return 0;
    const float entry = Entry(key);
    if (is_float()) return ops::attention::MaskOffset(entry, peak_);
    const bool seen = entry != 0 || (peak_ == 0 && node_.empty_rows != ops::EmptyRows::kZero);
    return seen ? 0 : ops::attention::kHidden;
  }

 private:
  OCTAVO_DEVICE const Elements& mask() const { return node_.inputs[ops::kMask]; }

  const AttentionNode& node_;
  int32_t start_;
  float peak_;
};

}  // namespace octavo::cuda
