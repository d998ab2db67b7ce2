// From a weighted sum to its result.

#pragma once

#include "kernels/cuda/commands/sums.h"
#include "kernels/cuda/kernels/bytes.h"

namespace octavo::cuda {

// With f the fraction and r >= 1 the shift to the right, Rescale is
//
//   (((sum * f + 2^30) >> 31) + 2^r / 2 - negative) >> r
//
// Two floors in a row are one, so that is the upper word of sum * f + addend - 2^31 * negative,
// shifted by r - 1. Results that are not rectified start from the negative case.
OCTAVO_DEVICE FoldedChannel FoldForByte(int64_t offset, Multiplier multiplier, bool rectified) {
  if (multiplier.fraction == 0) return {};
  const int shift = -multiplier.shift - 1;
  const int64_t rounding = (int64_t{1} << (31 + shift)) + (rectified ? 1 << 30 : -(1 << 30));
  return {offset * multiplier.fraction + rounding, multiplier.fraction, shift};
}

// `negative` matters only at a tie. The total is below zero at each negative tie and at no positive
// one, so there it is taken as it is, and elsewhere 2^31 is carried back in.
OCTAVO_DEVICE int32_t RescaleToByte(int32_t sum, const FoldedChannel& channel) {
  const int64_t total = MultiplyAdd(sum, channel.fraction, channel.addend);
  const auto upper = static_cast<int32_t>(total >> 32);
  const uint32_t carry = (static_cast<uint32_t>(total) & ~static_cast<uint32_t>(upper)) >> 31;
  return (upper + static_cast<int32_t>(carry)) >> channel.shift;
}

// Four neighbouring channels' results. Those that are rectified take half the instructions: no
// negative tie shows, and the zero point is the difference between signed and unsigned bytes.
template <bool kRectified>
OCTAVO_DEVICE uint32_t ToBytes(const int32_t (&sums)[4], const FoldedChannel (&channels)[4],
                               int32_t zero_point) {
  int32_t codes[4];
  OCTAVO_UNROLL
  for (int i = 0; i < 4; ++i) {
    const FoldedChannel& own = channels[i];
    codes[i] = kRectified
                   ? static_cast<int32_t>(MultiplyAdd(sums[i], own.fraction, own.addend) >> 32) >>
                         own.shift
                   : RescaleToByte(sums[i], own) + zero_point;
  }
  return kRectified ? PackUnsignedBytes(codes[0], codes[1], codes[2], codes[3]) ^ 0x80808080
                    : PackBytes(codes[0], codes[1], codes[2], codes[3]);
}

// RescaleWide, where neither the sum nor the result can saturate.
OCTAVO_DEVICE FoldedChannel FoldForInt16(int64_t offset, Multiplier multiplier) {
  const int32_t fraction = ShortenFraction(multiplier.fraction);
  const int shift = 15 - multiplier.shift;
  return {offset * fraction + (int64_t{1} << (shift - 1)), fraction, shift};
}

// For the sum 256 * high + low.
OCTAVO_DEVICE int32_t RescaleToInt16(int32_t high, int32_t low, const FoldedChannel& channel) {
  const int64_t rest = MultiplyAdd(low, channel.fraction, channel.addend);
  return static_cast<int32_t>(MultiplyAdd(high, 256 * channel.fraction, rest) >> channel.shift);
}

// The zero point of the data behind a result.
OCTAVO_DEVICE int32_t DataZeroPoint(const DataRows& rows, int32_t index, int32_t stored) {
  if (rows.scales == nullptr) return stored;
  return rows.scales[rows.results.Quotient(index)].zero_code();
}

// Before any clamp, for data with row scales and without. A Sum must hold each total.
template <typename Sum>
OCTAVO_DEVICE float ToReal(Sum sum, const RealChannel& channel, ops::RowScale row) {
  const Sum total = sum - row.zero_code() * static_cast<Sum>(channel.offset);
  return ops::ScaleRowSum(static_cast<float>(total), row.scale, channel.scale, channel.row_bias);
}
template <typename Sum>
OCTAVO_DEVICE float ToReal(Sum sum, const RealChannel& channel) {
  return static_cast<float>(sum + static_cast<Sum>(channel.offset)) * channel.scale;
}

OCTAVO_DEVICE void StoreSum(const SumOutput& output, int32_t channel, const Channel& own,
                            int32_t index, int64_t sum) {
  if (output.results.type != DataType::kFloat32) {
    sum += own.offset;
    return Store(output.results, index,
                 output.codes.ToCode(output.wide_rounding ? RescaleWide(sum, own.multiplier)
                                                          : RescaleLong(sum, own.multiplier)));
  }
  const RealChannel constants{own.offset, own.scale,
                              output.row_bias != nullptr ? output.row_bias[channel] : 0};
  const DataRows& rows = output.rows;
  const float real = rows.scales != nullptr
                         ? ToReal(sum, constants, rows.scales[rows.results.Quotient(index)])
                         : ToReal(sum, constants);
  static_cast<float*>(output.results.data)[index] = Clamp(real, output.clamp.min, output.clamp.max);
}

}  // namespace octavo::cuda
