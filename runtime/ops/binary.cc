#include "runtime/ops/binary.h"

#include <array>

#include "runtime/ops/broadcast.h"

namespace octavo::ops {
namespace {

constexpr std::array kAttributes = {kClamp, kCodeRange, kMultipliers, kHeadroom};

Status Infer(const NodeView& node, int /*output*/, Shape& shape) {
  return BroadcastShapes(node.input(0).shape, node.input(1).shape, shape);
}

Status Check(const NodeView& node) {
  const TensorView left = node.input(0);
  const TensorView right = node.input(1);
  const TensorView output = node.output(0);
  OCTAVO_TRY(CheckType("second input", right, left.type));
  OCTAVO_TRY(CheckType("output", output, left.type));
  OCTAVO_TRY(CheckActivation(node));
  if (left.type == DataType::kFloat32) return {};
  OCTAVO_TRY(CheckQuantized("first input", left));
  OCTAVO_TRY(CheckQuantized("second input", right));
  OCTAVO_TRY(CheckQuantized("output", output));
  const int32_t headroom = node.integer(kHeadroom.name);
  if (headroom < 0 || headroom > 31) {
    return InvalidModel("headroom is {} bits, expected 0 to 31", headroom);
  }
  return CheckMultipliers(node, 3);
}

}  // namespace

constexpr Family kBinaryFamily{.min_inputs = 2,
                               .max_inputs = 2,
                               .attributes = kAttributes,
                               .aliasing = Aliasing::kInPlace,
                               .infer = Infer,
                               .check = Check};
constexpr Operator kAdd{"add", &kBinaryFamily, {OutputRange::kMeasured}};

QuantizedAdd ReadQuantizedAdd(const NodeView& node) {
  const Multipliers multipliers(node);
  const int32_t headroom = node.integer(kHeadroom.name);
  return {.left = {node.input(0).zero_point(), headroom, multipliers[0]},
          .right = {node.input(1).zero_point(), headroom, multipliers[1]},
          .result = multipliers[2],
          .codes = ReadOutputCodes(node)};
}

}  // namespace octavo::ops
