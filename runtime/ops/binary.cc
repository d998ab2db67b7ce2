#include "runtime/ops/binary.h"

#include <array>

#include "runtime/ops/broadcast.h"
#include "runtime/ops/round_once.h"

namespace octavo::ops {
namespace {

constexpr AttributeSpec kAttributes[] = {kClamp,    kCodeRange,  kMultipliers,
                                         kHeadroom, kPowerOfTwo, kRoundOnce};

Status Check(const NodeView& node) {
  const TensorView left = node.input(0);
  const TensorView output = node.output(0);
  OCTAVO_TRY(CheckType("second input", node.input(kRight), left.type));
  OCTAVO_TRY(CheckActivation(node));
  if (left.type == DataType::kFloat32) return CheckType("output", output, left.type);
  const OutputRange range = node.op().rule.output;
  if (!left.is_quantized()) {
    if (!node.input(kRight).is_quantized() && !output.is_quantized()) {
      return CheckType("output", output, left.type);
    }
  } else if (range == OutputRange::kNotQuantized) {
    return Unsupported("it has no quantized form");
  }
  OCTAVO_TRY(CheckQuantized("output", output));
  if (range == OutputRange::kSameAsInputs) OCTAVO_TRY(CheckAllSameCodes(node));
  return CheckOperandScaling(node, 3);
}

}  // namespace

constexpr Family kBinaryFamily{.min_inputs = 2,
                               .max_inputs = 2,
                               .attributes = kAttributes,
                               .aliasing = Aliasing::kInPlace,
                               .infer = InferBroadcast,
                               .check = Check};

Status CheckOperandScaling(const NodeView& node, size_t count) {
  OCTAVO_TRY(CheckQuantized("first input", node.input(0)));
  OCTAVO_TRY(CheckQuantized("second input", node.input(kRight)));
  OCTAVO_TRY(CheckAttributeRange(node, kHeadroom, 0, 31));
  return CheckMultipliers(node, count);
}

OperandScaling ReadOperandScaling(const NodeView& node, int input) {
  return {node.input(input).zero_point(), node.get(kHeadroom), Multipliers(node)[input]};
}

QuantizedBinary ReadQuantizedBinary(const NodeView& node) {
  return {.kind = BinaryKindOf(node),
          .left = ReadOperandScaling(node, 0),
          .right = ReadOperandScaling(node, 1),
          .result = Multipliers(node)[2],
          .codes = ReadOutputCodes(node)};
}

}  // namespace octavo::ops
