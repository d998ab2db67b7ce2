// Masks and biases as offsets to the scores. The rules are those of ops::attention::ReadMask.

#pragma once

#include "kernels/cuda/commands/attention.h"
#include "kernels/cuda/kernels/lanes.h"

namespace octavo::cuda {

// One query's mask, read an entry at a time. A whole warp makes it together.
class QueryMask {
 public:
  OCTAVO_DEVICE QueryMask(const AttentionNode& node, size_t start)
      : node_(node), start_(static_cast<int32_t>(start)) {
    if (mask().data == nullptr) return;
    for (int32_t key = lanes::Own(); key < node_.shape.keys.count; key += kWarp)
      peak_ = std::max(peak_, Entry(key));
    peak_ = lanes::Max(peak_);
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
  float peak_ = -INFINITY;  // The largest entry, where true counts as 1.
};

OCTAVO_DEVICE int32_t BiasOffset(const AttentionNode& node, int32_t at) {
  const Elements& bias = node.inputs[ops::kScoreBias];
  if (bias.type == DataType::kFloat32)
    return ops::attention::ToOffset(static_cast<const float*>(bias.data)[at]);
  return ops::attention::ToOffset(Load(bias, at) - node.zero_points[ops::kScoreBias],
                                  node.multipliers[ops::kBiasMultiplier]);
}

OCTAVO_DEVICE void Run(const FindOffsets& kernel) {
  const auto row = static_cast<int32_t>(GlobalIndex() / kWarp);
  if (row >= kernel.rows) return;
  const int32_t count = kernel.node.shape.keys.count;
  int32_t* offsets = kernel.output.offsets + int64_t{row} * kernel.output.pitch;
  if (kernel.role == ops::kScoreBias) {
    OCTAVO_ROLLED
    for (int32_t key = lanes::Own(); key < kernel.output.pitch; key += kWarp)
      offsets[key] = key < count ? BiasOffset(kernel.node, row * count + key) : 0;
    return;
  }
  const QueryMask mask(kernel.node, size_t{1} * row * count);
  int32_t spans = 0;
  OCTAVO_ROLLED
  for (int32_t key = lanes::Own(); key < kernel.output.pitch; key += kWarp) {
    const int32_t offset = offsets[key] = key < count ? mask.Offset(key) : ops::attention::kHidden;
    if (offset != ops::attention::kHidden) spans = key / kSpan + 1;
  }
  spans = lanes::Max(spans);
  if (lanes::Own() == 0) kernel.summaries[row] = {spans, mask.is_uniform()};
}

OCTAVO_DEVICE void Run(const MergeMasks& kernel) {
  constexpr int kWarps = kBlockThreads / kWarp;
  const auto [mask, span] = kernel.spans.Divide(BlockIndex());
  const int64_t pitch = int64_t{kSpan} * kernel.spans.value();
  const int32_t key = span * kSpan + lanes::Own();
  const int32_t* offsets = kernel.input + pitch * mask * kernel.queries + key;
  int32_t largest = ops::attention::kHidden;
  for (int32_t query = ThreadIndex() / kWarp; query < kernel.queries; query += kWarps)
    largest = std::max(largest, offsets[pitch * query]);
  Shared<int32_t>()[ThreadIndex()] = largest;
  SyncBlock();
  if (ThreadIndex() >= kWarp) return;
  OCTAVO_UNROLL
  for (int warp = 1; warp < kWarps; ++warp)
    largest = std::max(largest, Shared<int32_t>()[warp * kWarp + ThreadIndex()]);
  kernel.output[pitch * mask + key] = largest;
}

}  // namespace octavo::cuda
