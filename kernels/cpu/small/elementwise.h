// The calls that map each element, or each pair of them, to one result.

#pragma once

#include <cstdint>

#include "kernels/cpu/small/lanes.h"
#include "runtime/ops/binary.h"
#include "runtime/ops/broadcast.h"
#include "runtime/ops/unary.h"
#include "runtime/plan/memory.h"

namespace octavo::small {

// What a call from one tensor of codes to another has.
struct Mapping {
  static Mapping Of(const NodeView& node);

  bool is_int8() const { return input_type == DataType::kInt8 && output_type == DataType::kInt8; }
  static uint64_t scratch_bytes() { return 0; }

  Source input;
  TensorId output;
  int32_t elements;  // Of the output.
  CodeLimits limits;
  DataType input_type;
  DataType output_type;
};

// Add, sub and mul.
struct BinaryCall : Mapping {
  static bool Describe(const NodeView& node, BinaryCall& call);
  void RunInt8(const CallMemory& memory) const;
  void Run(const CallMemory& memory) const;

  Source second;
  ops::Broadcast broadcast{{}, {}};
  ops::OperandScaling left;
  ops::OperandScaling right;
  Multiplier result;
  int32_t sign;  // Of the second operand in a sum, and 0 for a product.
};

// A function of one element in any of its forms, or requantize, which is one with equal slopes.
struct UnaryCall : Mapping {
  static bool Describe(const NodeView& node, UnaryCall& call);
  void RunInt8(const CallMemory& memory) const;
  void Run(const CallMemory& memory) const;

  Constant<std::byte> table;
  Multiplier multipliers[2];
  int32_t input_zero_point;
  ops::UnaryForm form;
};

// Quantize and dequantize, with one scale.
struct ConversionCall : Mapping {
  static bool Describe(const NodeView& node, ConversionCall& call);
  bool is_int8() const { return input_type == DataType::kInt8 || output_type == DataType::kInt8; }
  void RunInt8(const CallMemory& memory) const;
  void Run(const CallMemory& memory) const;

  float scale;
  Ties ties;
};

// Reshape and assign. In a plan, the two places may overlap.
struct MoveCall {
  static bool Describe(const NodeView& node, MoveCall& call);
  static bool is_int8() { return false; }
  static uint64_t scratch_bytes() { return 0; }
  void RunInt8(const CallMemory& memory) const { Run(memory); }
  void Run(const CallMemory& memory) const;

  Source input;
  TensorId output;
  uint32_t bytes;
};

}  // namespace octavo::small
