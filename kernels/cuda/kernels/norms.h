// Norms, and other work on whole rows of floats. Float sums keep the reference's order.

#pragma once

#include "kernels/cuda/commands/norms.h"
#include "kernels/cuda/kernels/lanes.h"
#include "runtime/ops/normalize.h"
#include "runtime/strict_series.h"

namespace octavo::cuda {

// One row of a RowPass. A thread takes four neighbours at a time, the same ones in every loop. The
// row waits in `kept_` wherever a stage needs all of it: before the norm, and before the codes.
class RowStages {
 public:
  OCTAVO_DEVICE explicit RowStages(const RowPass& kernel)
      : kernel_(kernel),
        start_(BlockIndex() * kernel.length),
        kept_(kernel.long_rows != nullptr ? kernel.long_rows + start_
                                          : Shared<float>(RowPass::kRowAt)) {}

  OCTAVO_DEVICE void Run() {
    const bool normalizes = kernel_.norm_gains != nullptr;
    ForEach([&](int32_t at) {
      const Floats values = Activate(at);
      normalizes ? Write(kept_, at, values) : Scale(at, values);
    });
    if (normalizes) {
      const ops::Float32LayerNorm norm = MeasureNorm();
      ForEach([&](int32_t at) { Scale(at, Normalize(at, norm)); });
    }
    if (kernel_.codes != nullptr) Quantize();
  }

 private:
  using Floats = lanes::Four<float>;
  static constexpr int kWarps = RowPass::kThreads / kWarp;
  static constexpr int kExtremesAt = sizeof(ops::Float32LayerNorm);
  static_assert(kExtremesAt + kWarps * sizeof(ops::Extremes) <= RowPass::kRowAt);

  template <typename Visit>
  OCTAVO_DEVICE void ForEach(const Visit& visit) const {
    OCTAVO_ROLLED
    for (int32_t at = 4 * ThreadIndex(); at < kernel_.length; at += 4 * RowPass::kThreads)
      visit(at);
  }

  OCTAVO_DEVICE Floats Read(const float* row, int32_t at) const {
    return lanes::Read<float>(row, at, kernel_.length);
  }
  OCTAVO_DEVICE void Write(float* row, int32_t at, const Floats& values) const {
    lanes::Write(row, at, kernel_.length, values);
  }

  OCTAVO_DEVICE Floats Activate(int32_t at) const {
    Floats values = Read(kernel_.source + start_, at);
    if (kernel_.addend != nullptr) {
      const int32_t row = kernel_.addend_rows.Divide(BlockIndex()).remainder;
      const Floats addend = Read(kernel_.addend + row * kernel_.length, at);
      OCTAVO_UNROLL
      for (int i = 0; i < 4; ++i)
        values.at[i] = kernel_.addend_clamp.Apply(values.at[i] + addend.at[i]);
    }
    if (kernel_.activation != float32_steps::Function::kNone) {
      OCTAVO_UNROLL
      for (float& value : values.at) value = float32_steps::Apply(kernel_.activation, value);
    }
    if (kernel_.gate != nullptr) {
      const Floats gate = Read(kernel_.gate + start_, at);
      OCTAVO_UNROLL
      for (int i = 0; i < 4; ++i) values.at[i] *= gate.at[i];
    }
    if (kernel_.activated != nullptr) Write(kernel_.activated + start_, at, values);
    return values;
  }

  // The first warp holds the partial sums.
  OCTAVO_DEVICE ops::Float32LayerNorm MeasureNorm() const {
    auto* norm = Shared<ops::Float32LayerNorm>();
    SyncBlock();
    if (ThreadIndex() < kWarp) {
      const auto sum_of = [](int32_t count, const auto& add) {
        float sum = 0;
        for (int32_t i = ThreadIndex(); i < count; i += kWarp) sum = add(sum, i);
        return lanes::AddPartialSums(sum);
      };
      const auto own =
          ops::Float32LayerNorm::Of(kept_, kernel_.length, kernel_.epsilon, kernel_.rms, sum_of);
      if (ThreadIndex() == 0) *norm = own;
    }
    SyncBlock();
    return *norm;
  }

  OCTAVO_DEVICE Floats Normalize(int32_t at, const ops::Float32LayerNorm& norm) const {
    Floats values = Read(kept_, at);
    const Floats gains = Read(kernel_.norm_gains, at);
    const Floats offsets = Read(kernel_.norm_offsets, at);
    OCTAVO_UNROLL
    for (int i = 0; i < 4; ++i) values.at[i] = norm(values.at[i], gains.at[i], offsets.at[i]);
    if (kernel_.normalized != nullptr) Write(kernel_.normalized + start_, at, values);
    return values;
  }

  // Multiplying by 1 and adding -0 change no bit.
  OCTAVO_DEVICE void Scale(int32_t at, Floats values) {
    const Floats gains = kernel_.gains != nullptr ? Read(kernel_.gains, at) : Floats{{1, 1, 1, 1}};
    const Floats shifts =
        kernel_.shifts != nullptr ? Read(kernel_.shifts, at) : Floats{{-0.0F, -0.0F, -0.0F, -0.0F}};
    OCTAVO_UNROLL
    for (int i = 0; i < 4; ++i) {
      values.at[i] = values.at[i] * gains.at[i] + shifts.at[i];
      if (i < kernel_.length - at) extremes_.Add(values.at[i]);
    }
    if (kernel_.scaled != nullptr) Write(kernel_.scaled + start_, at, values);
    if (kernel_.codes != nullptr) Write(kept_, at, values);
  }

  OCTAVO_DEVICE void Quantize() const {
    auto* warps = Shared<ops::Extremes>(kExtremesAt);
    ops::Extremes all = {lanes::Max(extremes_.highest), lanes::Max(extremes_.lowest)};
    if (lanes::Own() == 0) warps[ThreadIndex() / kWarp] = all;
    SyncBlock();
    OCTAVO_UNROLL
    for (int warp = 0; warp < kWarps; ++warp)
      all = {std::max(all.highest, warps[warp].highest), std::max(all.lowest, warps[warp].lowest)};
    const ops::RowQuantizer quantizer(all);
    if (ThreadIndex() == 0) kernel_.scales[BlockIndex()] = quantizer.row;
    ForEach([&](int32_t at) {
      const Floats values = Read(kept_, at);
      lanes::Four<int8_t> codes;
      OCTAVO_UNROLL
      for (int i = 0; i < 4; ++i) codes.at[i] = quantizer(values.at[i]);
      lanes::Write(kernel_.codes + start_, at, kernel_.length, codes);
    });
  }

  const RowPass& kernel_;
  int32_t start_;
  float* kept_;
  ops::Extremes extremes_;
};

OCTAVO_DEVICE void Run(const RowPass& kernel) { RowStages(kernel).Run(); }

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
