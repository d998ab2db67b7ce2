// Kernels on the images, rows and sequences of quantized tensors.

#pragma once

#include "kernels/cuda/commands/base.h"
#include "runtime/ops/recurrent.h"
#include "runtime/ops/softmax.h"
#include "runtime/ops/walk.h"
#include "runtime/ops/window.h"

namespace octavo::cuda {

struct Pool {
  int32_t count;
  Elements input;
  Elements output;
  ops::Window window;
  int32_t channels;
  bool average;
  CodeRange range;
};

struct Resize {
  int32_t count;
  Elements input;
  Elements output;
  Shape from;
  Shape to;
  const int32_t* positions;
};

struct Reduce {
  enum class Kind : uint8_t { kSum, kMax, kMin, kArgMax, kArgMin };

  Kind kind;
  Elements input;
  Elements output;
  ops::Walk kept;
  ops::Walk reduced;
  int lanes;  // Threads that share one result: 1, or a warp.
  int32_t zero_point = 0;
  int32_t headroom = 0;
  Multiplier multiplier = {};
  OutputCodes codes = {};

  constexpr int64_t blocks() const { return DivideUp(int64_t{kept.size()} * lanes, kBlockThreads); }
};

// One warp to a row.
struct Softmax {
  enum class Form : uint8_t { kBytes, kWide, kLogarithm };

  Form form;
  Elements input;
  Elements output;
  int32_t rows;
  int32_t length;
  const void* table;
  Multiplier step;
  OutputCodes codes;

  constexpr int64_t blocks() const { return DivideUp(rows, kBlockThreads / kWarp); }
};

// The last two outputs hold the state while the steps run.
struct Recurrent {
  ops::Recurrence shape;
  ops::QuantizedCell cell;
  int32_t input_zero_point;
  const Multiplier* multipliers;
  Elements sequence;
  Elements hidden;
  int16_t* state;
  int16_t* sums;  // Scratch of [batch, gates, cells].
  Elements inputs[ops::kRecurrentInputCount] = {};

  constexpr int64_t blocks() const { return shape.batch; }
};

using RowCommands = std::variant<Pool, Resize, Reduce, Softmax, Recurrent>;

}  // namespace octavo::cuda
