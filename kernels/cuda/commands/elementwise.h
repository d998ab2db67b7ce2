// Functions of single elements, on codes or between codes and floats.

#pragma once

#include "kernels/cuda/commands/base.h"
#include "runtime/ops/binary.h"
#include "runtime/ops/unary.h"
#include "runtime/ops/walk.h"

namespace octavo::cuda {

struct Binary {
  int32_t count;
  Elements inputs[2];
  bool broadcasts[2];
  ops::Walk walks[2];
  Elements output;
  ops::QuantizedBinary function;
};

struct Unary {
  int32_t count;
  Elements input;
  Elements output;
  ops::QuantizedUnary function;
};

struct Requantize {
  int32_t count;
  Elements input;
  Elements output;
  int32_t zero_point;
  Multiplier multiplier;
  OutputCodes codes;
};

struct Quantize {
  int32_t count;
  const float* input;
  Elements output;
  float scale;
  OutputCodes codes;
  Ties ties;
};

struct Dequantize {
  int32_t count;
  Elements input;
  float* output;
  const float* scales;
  const int32_t* zero_points;
  bool zero_point_each;
  int32_t channels;
  int32_t run_length;  // Elements in a row that share a channel.
};

struct FakeQuant {
  int32_t count;
  const float* input;
  float* output;
  const float* lows;
  const float* highs;
  int32_t channels;
  int32_t run_length;
  int32_t steps;
  Fault fault;
};

// The range of a fake_quant that is given none.
struct MeasureRange {
  const float* input;
  int32_t elements;
  bool narrow;
  float* range;

  constexpr int64_t blocks() const { return 1; }
  constexpr size_t shared_bytes() const { return kBlockThreads * sizeof(float); }
};

using ElementwiseCommands =
    std::variant<Binary, Unary, Requantize, Quantize, Dequantize, FakeQuant, MeasureRange>;

}  // namespace octavo::cuda
