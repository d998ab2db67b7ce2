// Kernels on floats, plain integers and bools, with one thread for each result.

#pragma once

#include "kernels/cuda/commands/base.h"
#include "kernels/cuda/commands/offsets.h"
#include "runtime/float32_steps.h"
#include "runtime/ops/binary.h"
#include "runtime/ops/reduce.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo::cuda {

// An operand, and which of its elements goes into each result.
struct BroadcastOperand {
  Elements elements;
  Offsets offsets;
};

struct PlainBinary {
  int32_t count;
  BroadcastOperand left;
  BroadcastOperand right;
  Elements output;
  ops::BinaryKind kind;
  ops::RealRange clamp;
  int64_t low;  // The clamp for integers.
  int64_t high;
};

struct Comparison {
  int32_t count;
  BroadcastOperand left;
  BroadcastOperand right;
  uint8_t* output;
  int outcomes;
  bool quantized = false;
  ops::OperandScaling scalings[2] = {};
};

struct Selection {
  int32_t count;
  BroadcastOperand inputs[3];
  Elements output;
};

struct Cast {
  int32_t count;
  Elements input;
  Elements output;
};

struct FloatUnary {
  enum class Function : uint8_t {
#define OCTAVO_UNARY(name, constant, ...) constant,
#include "runtime/ops/unary.inc"
#undef OCTAVO_UNARY
  };

  int32_t count;
  const float* input;
  float* output;
  float32_steps::Function steps;
  Function function;  // Its strict form, if there are no `steps`.
  float alpha;
  ops::RealRange clamp;
};

// The scales and zero points of a constant's channels. A step is 0 where one serves all.
struct ChannelScales {
  const float* scales;
  const int32_t* zero_points;
  int32_t scale_step;
  int32_t zero_point_step;
};

struct Embedding {
  int32_t count;
  const int8_t* table;
  ChannelScales scales;
  int32_t rows;
  Divisor width;
  Elements indices;
  float* output;
  Fault fault;
};

struct Arange {
  int32_t count;
  const void* first;
  const void* step;
  Elements output;
};

struct PlainReduce {
  enum class Kind : uint8_t { kSum, kMean, kProduct, kMax, kMin };

  int32_t count;
  Kind kind;
  Elements input;
  void* output;
  ops::Reduction reduction;
};

struct CumulativeSum {
  int32_t count;  // Of lines along the axis.
  Elements input;
  void* output;
  ops::AxisSplit axis;
  bool exclusive;
  bool from_end;
};

// A strict convolution or fully connected layer on floats, whose weights may be quantized.
struct FloatLayer {
  int32_t count;
  const float* input;
  Elements filter;
  ChannelScales scales;
  const float* bias;
  float* output;
  ops::Convolution shape;
  Raster pixels;
  Divisor channels;
  Divisor group_outputs;
  int32_t group_inputs;
  ops::RealRange clamp;
};

}  // namespace octavo::cuda
