// Norms, and other work on whole rows of floats.

#pragma once

#include "kernels/cuda/commands/base.h"
#include "runtime/float32_steps.h"
#include "runtime/ops/row_scales.h"

namespace octavo::cuda {

// The stages of a RowGroup without its layer, with one block to a row. A stage is skipped if its
// operands are null, and a result is stored unless its pointer is.
struct RowPass {
  static constexpr int kThreads = 128;
  static constexpr int kRowAt = 64;  // In shared memory, behind what the warps tell each other.
  static constexpr int kMaxSharedLength = 8192;

  int32_t rows;
  int32_t length;
  const float* source;
  float* long_rows = nullptr;  // Scratch for rows that must be kept and are too long to share.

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

  constexpr bool keeps_rows() const { return norm_gains != nullptr || codes != nullptr; }
  constexpr int64_t blocks() const { return rows; }
  constexpr size_t shared_bytes() const {
    return kRowAt + (keeps_rows() && length <= kMaxSharedLength ? length * sizeof(float) : 0);
  }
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
