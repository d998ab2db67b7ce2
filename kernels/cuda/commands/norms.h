// Norms, and other work on whole rows of floats.

#pragma once

#include "kernels/cuda/commands/base.h"
#include "runtime/float32_steps.h"
#include "runtime/ops/normalize.h"
#include "runtime/ops/row_scales.h"

namespace octavo::cuda {

// The stages of a RowGroup without its layer. A stage is skipped if its operands are null, and a
// result is stored unless its pointer is.
//
// A team of warps holds a segment of a row in its registers. For a row of several segments, earlier
// launches find what needs the whole row: `norms`, and the `extremes` of each segment.
struct RowPass {
  static constexpr int kWarps = kBlockThreads / kWarp;
  static constexpr int kResident = 4;
  static constexpr int kQuads = 4;  // The most for a thread.
  static constexpr int kWarpLength = kWarp * kQuads * 4;
  static constexpr int kSegment = kWarps * kWarpLength;
  static constexpr int kRowsAt = 128;  // In shared memory, behind what the warps tell each other.

  int32_t rows;
  int32_t length;
  const float* source;
  Divisor segments = {};
  Teams<kWarps> teams = {};
  const ops::Float32LayerNorm* norms = nullptr;
  ops::Extremes* extremes = nullptr;  // Written unless there are `codes`.

  const float* addend = nullptr;
  Divisor addend_rows = {};
  ops::RealRange addend_clamp = {};
  float32_steps::Function activation = float32_steps::Function::kNone;
  const float* gate = nullptr;
  float* activated = nullptr;

  const float* norm_gains = nullptr;
  const float* norm_offsets = nullptr;
  float epsilon = 0;
  bool rms = false;
  float* normalized = nullptr;

  const float* gains = nullptr;
  const float* shifts = nullptr;
  float* scaled = nullptr;

  int8_t* codes = nullptr;
  ops::RowScale* scales = nullptr;

  // The columns of each warp, in whole quads for all its lanes. At most kWarpLength.
  constexpr int32_t warp_length() const {
    constexpr int kQuadLength = 4 * kWarp;
    return (((std::min(length, int{kSegment}) - 1) >> teams.shift) / kQuadLength + 1) * kQuadLength;
  }
  constexpr bool measures_norms() const { return norm_gains != nullptr && norms == nullptr; }
  constexpr int64_t blocks() const { return teams.blocks(); }
  constexpr size_t shared_bytes() const {
    return kRowsAt + (measures_norms() ? kSegment * sizeof(float) : 0);
  }
};

// The norms for a RowPass whose rows have several segments. One warp to a row.
struct MeasureNorms {
  static constexpr int kThreads = kWarp;

  int32_t rows;
  int32_t length;
  const float* input;
  float epsilon;
  bool rms;
  ops::Float32LayerNorm* norms;

  constexpr int64_t blocks() const { return rows; }
};

// Functions of a float row whose sums go from its first element to its last. One warp to a row.
struct FloatRows {
  enum class Kind : uint8_t { kLayerNorm, kL2Normalize, kSoftmax, kLogSoftmax };
  static constexpr int kThreads = kWarp;

  Kind kind;
  int32_t rows;
  int32_t length;
  const float* input;
  float* output;
  float beta = 1;
  const float* gains = nullptr;
  const float* offsets = nullptr;
  float epsilon = 0;
  bool rms = false;

  constexpr int64_t blocks() const { return rows; }
};

// A quantized layer norm, or without `gains` an L2 one. One warp to a row.
struct NormalizeCodes {
  static constexpr int kThreads = 4 * kWarp;

  int32_t rows;
  int32_t length;
  Elements input;
  Elements output;
  OutputCodes codes;
  int32_t centre;  // Is taken from each code first.
  const Multiplier* gains = nullptr;
  const int32_t* offsets = nullptr;
  int64_t variance_floor = 0;
  bool rms = false;

  constexpr int64_t blocks() const { return DivideUp(rows, kThreads / kWarp); }
};

}  // namespace octavo::cuda
