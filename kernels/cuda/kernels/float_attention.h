// Attention in plain float32 steps. Each lane takes every 32nd key, and then every 32nd column.
// Scores are computed again wherever they are needed, so a row may have any length.

#pragma once

#include "kernels/cuda/kernels/attention_mask.h"

namespace octavo::cuda {

OCTAVO_DEVICE float FloatScore(const AttentionNode& node, Divisor::Parts place, int32_t row,
                               const QueryMask& mask, int32_t key) {
  const ops::Attention& shape = node.shape;
  const auto [sample, head] = place;
  if (mask.Offset(key) == ops::attention::kHidden) return -INFINITY;
  if (mask.is_uniform() && !mask.is_float()) return 0;
  const float* left = static_cast<const float*>(node.inputs[ops::kQuery].data) +
                      shape.queries.Start(sample, head, row);
  const float* right =
      static_cast<const float*>(node.inputs[ops::kKey].data) + shape.keys.Start(sample, head, key);
  float score = 0;
  for (int32_t k = 0; k < shape.keys.length; ++k) score = std::fma(left[k], right[k], score);
  score *= node.scale;
  if (const auto* bias = static_cast<const float*>(node.inputs[ops::kScoreBias].data))
    score += bias[shape.bias.Start(sample, head, row) + key];
  return mask.is_float() ? score + mask.Entry(key) : score;
}

OCTAVO_DEVICE void Run(const FloatAttention& kernel) {
  const AttentionNode& node = kernel.node;
  const ops::Attention& shape = node.shape;
  const auto [head, row] = kernel.queries.Divide(BlockIndex());
  const Divisor::Parts place = node.heads.Divide(head);
  const int lane = ThreadIndex();
  const QueryMask mask(node, shape.mask.Start(place.quotient, place.remainder, row));
  int32_t end = 0;
  float peak = -INFINITY;
  OCTAVO_ROLLED
  for (int32_t key = lane; key < shape.keys.count; key += kWarp) {
    if (mask.Offset(key) != ops::attention::kHidden) end = key + 1;
    peak = std::max(peak, FloatScore(node, place, row, mask, key));
  }
  end = lanes::Max(end);
  peak = lanes::Max(peak);

  const float* values = static_cast<const float*>(node.inputs[ops::kValue].data) +
                        shape.values.Start(place.quotient, place.remainder);
  float* results = static_cast<float*>(node.output.data) +
                   shape.OutputStart(place.quotient, place.remainder, row);
  float* weights = Shared<float>();
  OCTAVO_ROLLED
  for (int32_t column = lane; column - lane < shape.values.length; column += kWarp) {
    const bool inside = column < shape.values.length;
    float total = 0;
    float sum = 0;
    OCTAVO_ROLLED
    for (int32_t first = 0; first < end; first += kWarp) {
      const int count = end - first < kWarp ? end - first : kWarp;
      if (lane < count)
        total += weights[lane] =
            ops::attention::FloatWeight(FloatScore(node, place, row, mask, first + lane), peak);
      SyncBlock();
      for (int i = 0; inside && i < count; ++i)
        sum = std::fma(weights[i], values[(first + i) * shape.values.pitch + column], sum);
      SyncBlock();
    }
    const float share = 1 / lanes::AddPartialSums(total);
    if (inside) results[column] = end == 0 ? 0 : sum * share;
  }
}

}  // namespace octavo::cuda
