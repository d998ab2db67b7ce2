// Kernels on the images, rows and sequences of quantized tensors.

#pragma once

#include "kernels/cuda/commands/base.h"
#include "kernels/cuda/commands/elementwise.h"
#include "kernels/cuda/commands/offsets.h"
#include "runtime/ops/recurrent.h"
#include "runtime/ops/softmax.h"
#include "runtime/ops/window.h"

namespace octavo::cuda {

// One thread to a channel of a pixel.
struct Pool {
  int32_t count;
  Elements input;
  Elements output;
  ops::Window window;
  Raster pixels;  // Of the output.
  Divisor pixel_threads;
  bool average;
  CodeRange range;
};

// One thread to a chunk of channels.
struct ChunkMaxPool : Pool {};

// The most codes whose sum is sure to fit 32 bits, with room for rounding.
inline constexpr int32_t kMostSummedCodes = 65000;

// One thread to a group of channels, for windows of at most kMostSummedCodes.
struct GroupAveragePool : Pool {};

struct Resize {
  int32_t count;
  Elements input;
  Elements output;
  int32_t input_height;
  int32_t input_width;
  Raster pixels;  // Of the output.
  Divisor pixel_threads;
  bool grouped;  // Whether a thread takes a group of channels, or one.
  const int32_t* positions;
};

// From a sum of codes, each less `zero_point`, to the code of a `sum` or a `mean`.
struct SumScaling {
  int32_t zero_point = 0;
  int32_t headroom = 0;
  Multiplier multiplier = {};
  OutputCodes codes = {};
};

struct Reduce {
  enum class Kind : uint8_t { kSum, kMax, kMin, kArgMax, kArgMin };

  Kind kind;
  Elements input;
  Elements output;
  int32_t results;
  int32_t length;
  Offsets kept;
  Offsets reduced;
  Divisor lanes;  // Threads that share one result: 1, or a warp.
  SumScaling scaling = {};

  constexpr int64_t blocks() const {
    return DivideUp(int64_t{results} * lanes.value(), kBlockThreads);
  }
};

// Sums [images, pixels, channels] over at most kMostSummedCodes pixels. A block takes `across`
// groups of channels, and its threads divide the pixels among them.
struct ChannelSums {
  Elements input;
  Elements output;
  int32_t groups;  // In the output.
  int32_t pixels;
  Divisor pixel_groups;
  Divisor across;  // A power of two, up to a warp.
  bool pools;  // Whether to round as average_pool does. Only the range of `scaling` then counts.
  SumScaling scaling;

  constexpr int64_t blocks() const { return DivideUp(groups, across.value()); }
  constexpr size_t shared_bytes() const { return sizeof(int32_t) * kGroup * kBlockThreads; }
};

struct Softmax {
  enum class Form : uint8_t { kBytes, kWide, kLogarithm };

  Form form;
  Elements input;
  Elements output;
  int32_t rows;
  int32_t length;
  Divisor lanes;  // Threads that share a row: a power of two, up to a block.
  const void* table;
  Multiplier step;
  OutputCodes codes;

  constexpr int64_t blocks() const { return DivideUp(rows, kBlockThreads / lanes.value()); }
  constexpr size_t shared_bytes() const { return sizeof(int64_t) * kBlockThreads / kWarp; }
};

// What both kernels of an LSTM or a GRU know.
struct RecurrentLayer {
  static constexpr int kThreads = 512;

  ops::Recurrence shape;
  Divisor cells;
  const Multiplier* multipliers;
  int16_t* input_sums;  // Scratch of [rows of the sequence, gate_cells].
  Elements inputs[ops::kRecurrentInputCount] = {};
};

// The products with the input, which wait for no earlier step.
struct RecurrentInputSums : RecurrentLayer {
  int32_t zero_point;
  Divisor lanes;  // Threads that share a row of weights: a power of two, up to a warp.
  Divisor step_blocks =
      static_cast<int32_t>(DivideUp(shape.gate_cells(), kThreads / lanes.value()));

  constexpr int64_t blocks() const {
    return int64_t{shape.steps} * shape.batch * step_blocks.value();
  }
};

// Some stages of some steps. The last two outputs hold the state while they run.
struct Recurrent : RecurrentLayer {
  // In their order. Only a GRU has a reset and a candidate apart from the gates.
  enum Stage : uint8_t {
    kStart = 1,  // Before the first step.
    kGates = 2,
    kReset = 4,
    kCandidate = 8,
    kUpdate = 16,
    kProjection = 32,
    kOutput = 64,
    kAllStages = 127,
  };

  ops::QuantizedCell cell;
  Divisor hidden_lanes;
  Divisor projection_lanes;
  Elements sequence;
  Elements hidden;
  int16_t* state;
  int16_t* sums;  // Scratch of [batch, gates, cells].
  int32_t first_turn = 0;
  int32_t turns = shape.steps;
  int stages = kAllStages;
  // Blocks for each sequence. If several, the only stage is one whose matrix they can share out.
  Divisor parts = 1;

  constexpr int64_t blocks() const { return int64_t{shape.batch} * parts.value(); }
};

using RowCommands = std::variant<Pool, ChunkMaxPool, GroupAveragePool, Resize, Reduce, ChannelSums,
                                 Softmax, RecurrentInputSums, Recurrent>;

}  // namespace octavo::cuda
