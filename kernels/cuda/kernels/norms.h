// Norms and softmax, with a warp to a row. Float sums keep the reference's order.

#pragma once

#include "kernels/cuda/commands/norms.h"
#include "kernels/cuda/kernels/lanes.h"
#include "runtime/strict_series.h"

namespace octavo::cuda {

// Every lane adds up the whole row, which takes no longer than if one did.
OCTAVO_DEVICE void Run(const FloatRows& kernel) {
  using Kind = FloatRows::Kind;
  using Math = strict_series::Math;
  const Span<const float> row(kernel.input + BlockIndex() * kernel.length, kernel.length);
  float* results = kernel.output + BlockIndex() * kernel.length;
  const auto write = [&](const auto& result_at) {
    OCTAVO_ROLLED
    for (int32_t i = ThreadIndex(); i < kernel.length; i += kWarp) results[i] = result_at(i);
  };
  if (kernel.kind == Kind::kLayerNorm) {
    const ops::DoubleLayerNorm norm(row, kernel.epsilon, kernel.rms);
    return write([&](int32_t i) { return norm(row[i], kernel.gains[i], kernel.offsets[i]); });
  }
  if (kernel.kind == Kind::kL2Normalize) {
    const float norm = ops::L2Norm(row);
    return write([&](int32_t i) { return row[i] / norm; });
  }
  // A NaN anywhere makes all results NaN, so the peak may pass over it.
  const float sign = kernel.beta < 0 ? -1 : 1;
  float peak = -INFINITY;
  for (int32_t i = ThreadIndex(); i < kernel.length; i += kWarp)
    peak = std::max(peak, sign * row[i]);
  peak = sign * lanes::Max(peak);
  write([&](int32_t i) { return Math::Exp((row[i] - peak) * kernel.beta); });
  SyncBlock();
  float sum = 0;
  for (int32_t i = 0; i < kernel.length; ++i) sum += results[i];
  SyncBlock();
  if (kernel.kind == Kind::kSoftmax) return write([&](int32_t i) { return results[i] / sum; });
  const float logarithm = Math::Log(sum);
  write([&](int32_t i) { return row[i] - peak - logarithm; });
}

OCTAVO_DEVICE void Run(const NormalizeCodes& kernel) {
  using Codes = lanes::Four<int32_t>;
  const int32_t row = BlockIndex() * (NormalizeCodes::kThreads / kWarp) + ThreadIndex() / kWarp;
  if (row >= kernel.rows) return;
  const int32_t length = kernel.length;
  const int32_t start = row * length;
  const DataType type = kernel.input.type;
  const auto read = [&](int32_t at) {
    const auto from = [&](const auto* codes) {
      return lanes::Read<int32_t>(codes + start, at, length);
    };
    if (type == DataType::kInt16) return from(static_cast<const int16_t*>(kernel.input.data));
    if (type == DataType::kInt8) return from(static_cast<const int8_t*>(kernel.input.data));
    return from(static_cast<const uint8_t*>(kernel.input.data));
  };
  // `finish` turns four codes, less the centre, into those of the output.
  const auto write = [&](const auto& finish) {
    OCTAVO_ROLLED
    for (int32_t at = 4 * lanes::Own(); at < length; at += 4 * kWarp) {
      Codes codes = read(at);
      OCTAVO_UNROLL
      for (int i = 0; i < 4; ++i) codes.at[i] = i < length - at ? codes.at[i] - kernel.centre : 0;
      finish(at, codes);
      if (type == DataType::kInt16) {
        lanes::Write(static_cast<int16_t*>(kernel.output.data) + start, at, length, codes);
      } else {
        lanes::Write(static_cast<int8_t*>(kernel.output.data) + start, at, length, codes);
      }
    }
  };

  int64_t sum = 0;
  int64_t squares = 0;
  OCTAVO_ROLLED
  for (int32_t at = 4 * lanes::Own(); at < length; at += 4 * kWarp) {
    const Codes codes = read(at);
    OCTAVO_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int32_t code = i < length - at ? codes.at[i] - kernel.centre : 0;
      sum += code;
      squares += int64_t{code} * code;
    }
  }
  squares = SumOverLanes(squares);
  if (kernel.gains == nullptr) {
    const ops::L2Normalizer normalize(squares, type);
    return write([&](int32_t /*at*/, Codes& codes) {
      OCTAVO_UNROLL
      for (int32_t& code : codes.at) code = kernel.codes.ToCode(normalize(code));
    });
  }
  const ops::Standardizer standardize(length, kernel.rms ? 0 : SumOverLanes(sum), squares,
                                      kernel.variance_floor);
  write([&](int32_t at, Codes& codes) {
    const auto gains = lanes::Read<Multiplier>(kernel.gains, at, length);
    const Codes offsets = lanes::Read<int32_t>(kernel.offsets, at, length);
    OCTAVO_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (i < length - at)
        codes.at[i] = standardize.Normalize(codes.at[i], gains.at[i], offsets.at[i], kernel.codes);
    }
  });
}

}  // namespace octavo::cuda
