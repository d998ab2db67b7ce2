// From a weighted sum to its result.

#pragma once

#include "kernels/cuda/commands/sums.h"
#include "kernels/cuda/kernels/bytes.h"

namespace octavo::cuda {

// A multiplier of zero becomes one that rounds every sum to zero.
OCTAVO_DEVICE FoldedChannel Fold(int32_t offset, Multiplier multiplier) {
  if (multiplier.fraction == 0) return {0, INT32_MIN, 1 << 30, 31};
  return {offset, static_cast<int32_t>(2 * static_cast<uint32_t>(multiplier.fraction)),
          1 << (-multiplier.shift - 1), -multiplier.shift};
}

// Rescale in four instructions, for a sum that has its offset in it. With f the fraction,
//
//   (sum * f + 2^30) >> 31  =  sum + ((sum * (2f - 2^32) + 2^31) >> 32),
//
// which is the upper word of one multiply-add, and the half of the second rounding rides along in
// that word. That rounding takes one off below zero. The sum's sign serves for the product's: they
// differ only where the product is zero, and that stays zero.
OCTAVO_DEVICE int32_t RescaleChannel(int32_t sum, const FoldedChannel& channel) {
  const int64_t addend = int64_t{channel.half} << 32 | int64_t{1} << 31;
  const auto upper = static_cast<uint32_t>((int64_t{sum} * channel.fraction + addend) >> 32);
  return static_cast<int32_t>(upper + sum + (sum >> 31)) >> channel.shift;
}

// Four neighbouring channels' results.
OCTAVO_DEVICE uint32_t ToBytes(const int32_t (&sums)[4], const FoldedChannel (&channels)[4],
                               int32_t zero_point) {
  const auto code = [&](int i) { return RescaleChannel(sums[i], channels[i]) + zero_point; };
  return PackBytes(code(0), code(1), code(2), code(3));
}

// The zero point of the data behind a result.
OCTAVO_DEVICE int32_t DataZeroPoint(const SumOutput& output, int32_t index, int32_t stored) {
  if (output.row_scales == nullptr) return stored;
  return output.row_scales[output.row_results.Quotient(index)].zero_code();
}

OCTAVO_DEVICE void StoreSum(const SumOutput& output, int32_t channel, const Channel& own,
                            int32_t index, int64_t sum) {
  if (output.results.type != DataType::kFloat32) {
    sum += own.offset;
    return Store(output.results, index,
                 output.codes.ToCode(output.wide_rounding ? RescaleWide(sum, own.multiplier)
                                                          : RescaleLong(sum, own.multiplier)));
  }
  float real = 0;
  if (output.row_scales != nullptr) {
    const ops::RowScale row = output.row_scales[output.row_results.Quotient(index)];
    real = ops::ScaleRowSum(static_cast<float>(sum - row.zero_code() * own.offset), row.scale,
                            own.scale, output.row_bias != nullptr ? output.row_bias[channel] : 0);
  } else {
    real = static_cast<float>(sum + own.offset) * own.scale;
  }
  static_cast<float*>(output.results.data)[index] = Clamp(real, output.clamp.min, output.clamp.max);
}

}  // namespace octavo::cuda
