#include "runtime/ops/broadcast.h"

#include <algorithm>

namespace octavo::ops {
namespace {

int32_t ExtentFromEnd(const Shape& shape, int distance) {
  return distance < shape.rank() ? shape[shape.rank() - 1 - distance] : 1;
}

}  // namespace

Status BroadcastShapes(const Shape& left, const Shape& right, Shape& result) {
  Shape shape;
  for (int distance = std::max(left.rank(), right.rank()) - 1; distance >= 0; --distance) {
    const int32_t a = ExtentFromEnd(left, distance);
    const int32_t b = ExtentFromEnd(right, distance);
    if (a != b && a != 1 && b != 1) {
      return InvalidModel("shapes {} and {} do not broadcast", left, right);
    }
    shape.push_back(std::max(a, b));
  }
  result = shape;
  return {};
}

Status InferBroadcast(const NodeView& node, int /*output*/, Shape& shape) {
  shape = {};
  for (int i = 0; i < node.input_count(); ++i) {
    OCTAVO_TRY(BroadcastShapes(shape, node.input(i).shape, shape));
  }
  return {};
}

Broadcast::Broadcast(const Shape& left, const Shape& right) {
  int32_t left_size = 1;
  int32_t right_size = 1;
  for (int distance = 0; distance < std::max(left.rank(), right.rank()); ++distance) {
    const int32_t a = ExtentFromEnd(left, distance);
    const int32_t b = ExtentFromEnd(right, distance);
    const Axis axis{std::max(a, b), a == 1 ? 0 : left_size, b == 1 ? 0 : right_size};
    if (axis.extent == 1) continue;
    left_size *= a;
    right_size *= b;
    Axis* inner = rank_ > 0 ? &axes_[rank_ - 1] : nullptr;
    if (inner != nullptr && axis.left_step == inner->left_step * inner->extent &&
        axis.right_step == inner->right_step * inner->extent) {
      inner->extent *= axis.extent;
    } else {
      axes_[rank_++] = axis;
    }
  }
  for (int axis = 1; axis < rank_; ++axis) rows_ *= axes_[axis].extent;
}

Broadcast::Offsets Broadcast::RowStart(int32_t row) const {
  Offsets offsets;
  for (int axis = 1; axis < rank_; ++axis) {
    const int32_t index = row % axes_[axis].extent;
    row /= axes_[axis].extent;
    offsets.left += index * axes_[axis].left_step;
    offsets.right += index * axes_[axis].right_step;
  }
  return offsets;
}

}  // namespace octavo::ops
