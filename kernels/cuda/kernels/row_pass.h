// The stages of a RowGroup, on rows of floats that stay in registers.

#pragma once

#include <functional>

#include "kernels/cuda/commands/norms.h"
#include "kernels/cuda/kernels/lanes.h"

namespace octavo::cuda {

// The whole warp calls it. Each lane holds one of the partial sums.
OCTAVO_DEVICE ops::Float32LayerNorm MeasureNorm(const float* row, int32_t length, float epsilon,
                                                bool rms) {
  return ops::Float32LayerNorm::Of(row, length, epsilon, rms, [](int32_t count, const auto& add) {
    constexpr int kAtOnce = 4;  // So that their loads overlap.
    float sum = 0;
    OCTAVO_ROLLED
    for (int32_t first = lanes::Own(); first < count; first += kAtOnce * kWarp) {
      OCTAVO_UNROLL
      for (int i = 0; i < kAtOnce * kWarp; i += kWarp) {
        if (i < count - first) sum = add(sum, first + i);
      }
    }
    return lanes::AddPartialSums(sum);
  });
}

OCTAVO_DEVICE void Run(const MeasureNorms& kernel) {
  const float* row = kernel.input + BlockIndex() * kernel.length;
  const ops::Float32LayerNorm norm = MeasureNorm(row, kernel.length, kernel.epsilon, kernel.rms);
  if (ThreadIndex() == 0) kernel.norms[BlockIndex()] = norm;
}

// A call, so that the code of each function exists for four elements only.
OCTAVO_DEVICE_CALL lanes::Four<float> Activate(float32_steps::Function function,
                                               lanes::Four<float> values) {
  using enum float32_steps::Function;
  const auto apply = [&](float32_steps::Function known) {
    OCTAVO_UNROLL
    for (float& value : values.at) value = float32_steps::Apply(known, value);
    return values;
  };
  if (function == kGelu) return apply(kGelu);
  if (function == kGeluTanh) return apply(kGeluTanh);
  if (function == kLogistic) return apply(kLogistic);
  if (function == kSilu) return apply(kSilu);
  return function == kTanh ? apply(kTanh) : values;
}

// One thread's part in a segment: up to kQuads times four neighbours. Each stage loads all of an
// operand before it uses any. kAligned says that four divides the length.
template <bool kAligned>
class RowStages {
 public:
  OCTAVO_DEVICE explicit RowStages(const RowPass& kernel) : kernel_(kernel), place_(kernel.teams) {
    const auto [row, segment] = kernel.segments.Divide(place_.team);
    const int32_t start = segment * RowPass::kSegment + place_.member * kernel.warp_length();
    const int32_t length = std::min(kernel.length - start, kernel.warp_length());
    row_ = row;
    first_ = start + 4 * lanes::Own();
    left_ = place_.is_idle ? 0 : length - 4 * lanes::Own();
  }

  OCTAVO_DEVICE void Run() {
    Read(RowOf(kernel_.source), values_);
    if (kernel_.addend != nullptr) {
      const int32_t row = kernel_.addend_rows.Divide(row_).remainder;
      Combine(kernel_.addend + row * kernel_.length, std::plus());
      const ops::RealRange clamp = kernel_.addend_clamp;
      if (clamp.min > -INFINITY || clamp.max < INFINITY)
        Map([&](float value, int /*quad*/, int /*i*/) { return clamp.Apply(value); });
    }
    if (kernel_.activation != float32_steps::Function::kNone)
      ForEach([&](int quad) { values_[quad] = Activate(kernel_.activation, values_[quad]); });
    if (kernel_.gate != nullptr) Combine(RowOf(kernel_.gate), std::multiplies());
    Store(kernel_.activated);
    if (kernel_.norm_gains != nullptr) Normalize();
    if (kernel_.gains != nullptr) Combine(kernel_.gains, std::multiplies());
    if (kernel_.shifts != nullptr) Combine(kernel_.shifts, std::plus());
    Store(kernel_.scaled);
    if (kernel_.codes != nullptr) return Quantize(FindExtremes());
    if (kernel_.extremes == nullptr) return;
    const ops::Extremes extremes = FindExtremes();
    if (TeamThread() == 0 && !place_.is_idle) kernel_.extremes[place_.team] = extremes;
  }

 private:
  using Floats = lanes::Four<float>;
  using Quads = Floats[RowPass::kQuads];
  static constexpr int kExtremesAt = RowPass::kWarps * sizeof(ops::Float32LayerNorm);
  static_assert(kExtremesAt + RowPass::kWarps * sizeof(ops::Extremes) <= RowPass::kRowsAt);

  OCTAVO_DEVICE int TeamThread() const { return place_.member * kWarp + lanes::Own(); }
  static OCTAVO_DEVICE int32_t Offset(int quad) { return 4 * kWarp * quad; }
  OCTAVO_DEVICE int32_t Left(int quad) const { return kAligned ? 4 : left_ - Offset(quad); }
  template <typename T>
  OCTAVO_DEVICE T* RowOf(T* tensor) const {
    return tensor + row_ * kernel_.length;
  }

  template <typename Visit>
  OCTAVO_DEVICE void ForEach(const Visit& visit) const {
    OCTAVO_UNROLL
    for (int quad = 0; quad < RowPass::kQuads; ++quad) {
      if (Offset(quad) < left_) visit(quad);
    }
  }

  // Also of the places past the row's end, which are never stored. A branch would cost more.
  template <typename Function>
  OCTAVO_DEVICE void Map(const Function& function) {
    OCTAVO_UNROLL
    for (int i = 0; i < 4 * RowPass::kQuads; ++i)
      values_[i / 4].at[i % 4] = function(values_[i / 4].at[i % 4], i / 4, i % 4);
  }

  OCTAVO_DEVICE void Read(const float* row, Quads& quads) const {
    ForEach([&](int quad) {
      quads[quad] = lanes::ReadFour<float>(row + first_ + Offset(quad), Left(quad), kAligned);
    });
  }
  OCTAVO_DEVICE void Write(float* row) const {
    ForEach([&](int quad) {
      lanes::WriteFour(row + first_ + Offset(quad), Left(quad), kAligned, values_[quad]);
    });
  }
  OCTAVO_DEVICE void Store(float* tensor) const {
    if (tensor != nullptr) Write(RowOf(tensor));
  }

  template <typename Function>
  OCTAVO_DEVICE void Combine(const float* row, const Function& function) {
    Quads others = {};
    Read(row, others);
    Map([&](float value, int quad, int i) { return function(value, others[quad].at[i]); });
  }

  // The sums take every 32nd element, so the row passes through shared memory to the first warp.
  OCTAVO_DEVICE ops::Float32LayerNorm Measure() const {
    float* row = Shared<float>(RowPass::kRowsAt) + place_.first_warp * RowPass::kWarpLength;
    Write(row);
    SyncBlock();
    ops::Float32LayerNorm norm = {};
    if (place_.member == 0) norm = MeasureNorm(row, kernel_.length, kernel_.epsilon, kernel_.rms);
    if (kernel_.teams.shift == 0) return norm;
    if (TeamThread() == 0) Shared<ops::Float32LayerNorm>()[place_.first_warp] = norm;
    SyncBlock();
    return Shared<ops::Float32LayerNorm>()[place_.first_warp];
  }

  OCTAVO_DEVICE void Normalize() {
    const ops::Float32LayerNorm norm = kernel_.measures_norms() ? Measure() : kernel_.norms[row_];
    Quads gains = {};
    Quads offsets = {};
    Read(kernel_.norm_gains, gains);
    Read(kernel_.norm_offsets, offsets);
    Map([&](float value, int quad, int i) {
      return norm(value, gains[quad].at[i], offsets[quad].at[i]);
    });
    Store(kernel_.normalized);
  }

  // Of the segment, or of the whole row if an earlier launch has found those of its segments.
  OCTAVO_DEVICE ops::Extremes FindExtremes() const {
    ops::Extremes all;
    const auto merge = [&](ops::Extremes more) {
      all = {std::max(all.highest, more.highest), std::max(all.lowest, more.lowest)};
    };
    const auto over_warp = [&] {
      return all = {static_cast<int32_t>(WarpMax(all.highest)), WarpMax(all.lowest)};
    };
    if (kernel_.codes != nullptr && kernel_.extremes != nullptr) {
      const int32_t segments = kernel_.segments.value();
      OCTAVO_ROLLED
      for (int32_t i = TeamThread(); i < segments; i += kWarp * kernel_.teams.warps())
        merge(kernel_.extremes[row_ * segments + i]);
    } else {
      ForEach([&](int quad) {
        OCTAVO_UNROLL
        for (int i = 0; i < 4; ++i) {
          if (i < Left(quad)) all.Add(values_[quad].at[i]);
        }
      });
    }
    over_warp();
    if (kernel_.teams.shift == 0) return all;
    auto* warps = Shared<ops::Extremes>(kExtremesAt);
    if (lanes::Own() == 0) warps[place_.first_warp + place_.member] = all;
    SyncBlock();
    all = warps[place_.first_warp + (lanes::Own() & (kernel_.teams.warps() - 1))];
    return over_warp();
  }

  // PackBytes does the clamping.
  OCTAVO_DEVICE void Quantize(ops::Extremes extremes) const {
    const ops::RowQuantizer quantizer(extremes);
    if (first_ == 0 && left_ > 0) kernel_.scales[row_] = quantizer.row;
    int8_t* codes = RowOf(kernel_.codes) + first_;
    ForEach([&](int quad) {
      const auto code = [&](int i) {
        return i < Left(quad) ? quantizer.Unclamped(values_[quad].at[i]) : 0;
      };
      const uint32_t word = quantizer.is_finite ? PackBytes(code(0), code(1), code(2), code(3)) : 0;
      if (kAligned) {
        *reinterpret_cast<uint32_t*>(codes + Offset(quad)) = word;
      } else {
        lanes::WriteFour(codes + Offset(quad), Left(quad), false,
                         BitCast<lanes::Four<int8_t>>(word));
      }
    });
  }

  const RowPass& kernel_;
  TeamPlace place_;
  int32_t row_;
  int32_t first_;  // The thread's first column,
  int32_t left_;   // and those from there to the end of the warp's.
  Quads values_ = {};
};

OCTAVO_DEVICE void Run(const RowPass& kernel) {
  kernel.length % 4 == 0 ? RowStages<true>(kernel).Run() : RowStages<false>(kernel).Run();
}

}  // namespace octavo::cuda
