// Functions of single elements, on codes or between codes and floats.

#pragma once

#include "kernels/cuda/commands/base.h"
#include "kernels/cuda/commands/folded_rescale.h"
#include "kernels/cuda/commands/offsets.h"
#include "runtime/ops/binary.h"
#include "runtime/ops/unary.h"

namespace octavo::cuda {

// How many neighbouring codes a thread takes where it can: a chunk of int16, or half one of bytes.
inline constexpr int kGroup = 8;

// The first `groups` threads take kSize elements each, by a tuned route. Each of the others takes
// one of the elements that remain, by the scalar definition.
template <int kElements>
struct Grouped {
  static constexpr int kSize = kElements;

  constexpr Grouped(int32_t elements, bool tuned)
      : groups(tuned ? elements / kSize : 0), count(elements - groups * (kSize - 1)) {}
  constexpr int32_t FirstElement(int32_t thread) const {
    return thread + std::min(thread, groups) * (kSize - 1);
  }

  int32_t groups;
  int32_t count;
};

// In a group, each operand has neighbouring elements or repeats one.
struct Binary : Grouped<kGroup> {
  struct Operand {
    Elements elements;
    Offsets offsets;
    bool repeats;
  };
  struct Rescales {
    FoldedRescale left;
    FoldedRescale right;
    FoldedRescale result;
  };

  Operand left;
  Operand right;
  Elements output;
  ops::QuantizedBinary function;
  Rescales folded;  // For the groups.
};

// Only int16 to int16 has groups.
struct Unary : Grouped<kGroup> {
  Elements input;
  Elements output;
  ops::QuantizedUnary function;
  FoldedRescale slopes[2] = {};  // For the groups of UnaryForm::kSlopes.
};

struct Requantize : Grouped<kGroup> {
  Elements input;
  Elements output;
  int32_t zero_point;
  Multiplier multiplier;
  FoldedRescale folded;  // For the groups.
  OutputCodes codes;
};

struct Quantize : Grouped<kGroup> {
  const float* input;
  Elements output;
  float scale;
  OutputCodes codes;
  Ties ties;
};

// A group is one chunk of the output, and lies in one channel.
struct Dequantize : Grouped<kChunk / sizeof(float)> {
  Elements input;
  float* output;
  const float* scales;
  const int32_t* zero_points;
  bool zero_point_each;
  Divisor channels;
  Divisor run_length;  // Elements in a row that share a channel.
};

struct FakeQuant {
  int32_t count;
  const float* input;
  float* output;
  const float* lows;
  const float* highs;
  Divisor channels;
  Divisor run_length;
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
