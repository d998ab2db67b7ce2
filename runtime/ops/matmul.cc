#include "runtime/ops/matmul.h"

#include <array>

#include "runtime/ops/broadcast.h"
#include "runtime/ops/round_once.h"

namespace octavo::ops {
namespace {

constexpr AttributeSpec kAttributes[] = {kTransposed,  kClamp,        kCodeRange,
                                         kMultipliers, kWideRounding, kRoundOnce};

Shape Stack(const Shape& shape) {
  return Shape(Span<const int32_t>(shape.begin(), shape.end() - 2));
}

// Whether the depth is the side's last axis.
bool DepthIsLast(const NodeView& node, int side) {
  const auto transposed = node.get(kTransposed);
  return (!transposed.empty() && transposed[side] != 0) == (side == 1);
}

int32_t Extent(const NodeView& node, int side, bool depth) {
  const Shape shape = node.input(side).shape;
  return shape[shape.rank() - (DepthIsLast(node, side) == depth ? 1 : 2)];
}

Status Infer(const NodeView& node, int /*output*/, Shape& shape) {
  const Shape left = node.input(0).shape;
  const Shape right = node.input(kRight).shape;
  if (left.rank() < 2 || right.rank() < 2 || Extent(node, 0, true) != Extent(node, 1, true)) {
    return InvalidModel("shapes {} and {} cannot be multiplied as matrices", left, right);
  }
  OCTAVO_TRY(BroadcastShapes(Stack(left), Stack(right), shape));
  shape.push_back(Extent(node, 0, false));
  shape.push_back(Extent(node, 1, false));
  return {};
}

int64_t Macs(const NodeView& node) {
  return int64_t{node.output(0).elements()} * Extent(node, 0, true);
}

}  // namespace

constexpr Family kMatMulFamily{.min_inputs = 2,
                               .max_inputs = 5,
                               .attributes = kAttributes,
                               .infer = Infer,
                               .check = CheckWeightedOperands,
                               .macs = Macs};

MatMul ReadMatMul(const NodeView& node) {
  const int32_t depth = Extent(node, 0, true);
  const auto side = [&](int index) -> MatMul::Side {
    const int32_t count = Extent(node, index, false);
    const bool last = DepthIsLast(node, index);
    return {count, last ? depth : 1, last ? 1 : count,
            BroadcastWalk(Stack(node.input(index).shape), Stack(node.output(0).shape))};
  };
  return {side(0), side(1), depth};
}

}  // namespace octavo::ops
