#include "runtime/ops/reshape.h"

#include <array>

#include "runtime/ops/common.h"

namespace octavo::ops {
namespace {

constexpr AttributeSpec kAttributes[] = {kShape};

Status Infer(const NodeView& node, int /*output*/, Shape& shape) {
  const auto extents = node.get(kShape);
  if (extents.size() > kMaxRank) {
    return Unsupported("rank {} exceeds the limit of {}", extents.size(), kMaxRank);
  }
  const TensorView input = node.input(0);
  const Shape requested(extents);
  shape = requested;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != -1) continue;
    shape[axis] = 1;
    const int64_t known = shape.elements();
    if (known > 0) shape[axis] = static_cast<int32_t>(input.elements() / known);
    break;
  }
  if (shape.elements() != input.elements()) {
    return InvalidModel("cannot reshape {} to {}", input.shape, requested);
  }
  return {};
}

Status Check(const NodeView& node) { return CheckSameCodes(node.input(0), node.output(0)); }

}  // namespace

constexpr Family kReshapeFamily{
    .attributes = kAttributes, .aliasing = Aliasing::kView, .infer = Infer, .check = Check};

}  // namespace octavo::ops
