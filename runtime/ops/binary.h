// Elementwise arithmetic on two broadcast operands, with a fused activation.

#pragma once

#include <cstdint>

#include "runtime/arithmetic.h"
#include "runtime/ops/common.h"

namespace octavo::ops {

extern const Family kBinaryFamily;
extern const Operator kAdd;

// How many bits each operand gains before it is brought to the common scale.
inline constexpr AttributeSpec kHeadroom{"headroom", AttributeType::kInts, 1,
                                         AttributeRole::kLowered};

// Brings one quantized operand to the scale that it shares with the other.
struct OperandScaling {
  int32_t zero_point;
  int32_t headroom;
  Multiplier multiplier;

  OCTAVO_SCALAR int32_t operator()(int32_t code) const {
    return Rescale(SaturatingShiftLeft(code - zero_point, headroom), multiplier);
  }
};

// The integer sum. "multipliers" holds the left operand's, the right one's and the result's.
struct QuantizedAdd {
  OperandScaling left;
  OperandScaling right;
  Multiplier result;
  OutputCodes codes;

  OCTAVO_SCALAR int32_t operator()(int32_t a, int32_t b) const {
    return codes.Finish(Rescale(SaturateToInt32(int64_t{left(a)} + right(b)), result));
  }
};

// For a quantized node that passed CheckNode.
QuantizedAdd ReadQuantizedAdd(const NodeView& node);

}  // namespace octavo::ops
