#include "runtime/ops/logic.h"

#include <array>

#include "runtime/ops/binary.h"
#include "runtime/ops/broadcast.h"

namespace octavo::ops {
namespace {

constexpr AttributeSpec kCompareAttributes[] = {kMultipliers, kHeadroom};

Status CheckCompare(const NodeView& node) {
  const TensorView left = node.input(0);
  OCTAVO_TRY(CheckComputable("input", left));
  OCTAVO_TRY(CheckType("second input", node.input(kRight), left.type));
  OCTAVO_TRY(CheckType("output", node.output(0), DataType::kBool));
  if (!left.is_quantized() && !node.input(kRight).is_quantized()) return {};
  return CheckOperandScaling(node, 2);
}

Status CheckSelect(const NodeView& node) {
  OCTAVO_TRY(CheckType("condition", node.input(0), DataType::kBool));
  OCTAVO_TRY(CheckSameCodes(node.input(kIfTrue), node.output(0)));
  return CheckSameCodes(node.input(kIfFalse), node.output(0));
}

}  // namespace

constexpr Family kCompareFamily{.min_inputs = 2,
                                .max_inputs = 2,
                                .attributes = kCompareAttributes,
                                .infer = InferBroadcast,
                                .check = CheckCompare};

constexpr Family kSelectFamily{
    .min_inputs = 3, .max_inputs = 3, .infer = InferBroadcast, .check = CheckSelect};

}  // namespace octavo::ops
