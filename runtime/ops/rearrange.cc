#include "runtime/ops/rearrange.h"

#include <array>

namespace octavo::ops {
namespace {

constexpr AttributeSpec kTransposeAttributes[] = {kPermutation};
constexpr AttributeSpec kSliceAttributes[] = {kRanges};
constexpr AttributeSpec kTileAttributes[] = {kRepeats};
constexpr AttributeSpec kConcatAttributes[] = {kAxis};
constexpr AttributeSpec kPadAttributes[] = {kAmounts, kPadMode};

Status SetExtent(Shape& shape, int axis, int64_t extent) {
  if (extent < 1 || extent > INT32_MAX) {
    return Unsupported("axis {} of the output would have {} elements", axis, extent);
  }
  shape[axis] = static_cast<int32_t>(extent);
  return {};
}

Status InferTranspose(const NodeView& node, int /*output*/, Shape& shape) {
  const Shape input = node.input(0).shape;
  OCTAVO_TRY(CheckAttributeSize(node, kPermutation, input.rank()));
  shape = {};
  uint32_t seen = 0;
  for (const int32_t axis : node.get(kPermutation)) {
    OCTAVO_TRY(CheckAxis(axis, input));
    if ((seen >> axis & 1) != 0) return InvalidModel("the permutation repeats axis {}", axis);
    seen |= 1U << axis;
    shape.push_back(input[axis]);
  }
  return {};
}

Status InferSlice(const NodeView& node, int /*output*/, Shape& shape) {
  shape = node.input(0).shape;
  OCTAVO_TRY(CheckAttributeSize(node, kRanges, 3 * size_t{1} * shape.rank()));
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int32_t* range = &node.get(kRanges)[3 * axis];
    if (range[2] == 0) return InvalidModel("the step along axis {} is zero", axis);
    OCTAVO_TRY(SetExtent(shape, axis, SliceAxis(shape[axis], range[0], range[1], range[2]).count));
  }
  return {};
}

Status InferTile(const NodeView& node, int /*output*/, Shape& shape) {
  shape = node.input(0).shape;
  OCTAVO_TRY(CheckAttributeSize(node, kRepeats, shape.rank()));
  for (int axis = 0; axis < shape.rank(); ++axis) {
    OCTAVO_TRY(SetExtent(shape, axis, int64_t{shape[axis]} * node.get(kRepeats)[axis]));
  }
  return {};
}

Status InferConcat(const NodeView& node, int /*output*/, Shape& shape) {
  const int32_t axis = node.get(kAxis);
  shape = node.input(0).shape;
  OCTAVO_TRY(CheckAxis(axis, shape));
  int64_t total = 0;
  for (int i = 0; i < node.input_count(); ++i) {
    const Shape part = node.input(i).shape;
    if (part.rank() == shape.rank()) shape[axis] = part[axis];
    if (part != shape) {
      return InvalidModel("shapes {} and {} cannot be joined along axis {}", node.input(0).shape,
                          part, axis);
    }
    total += part[axis];
  }
  return SetExtent(shape, axis, total);
}

Status InferPad(const NodeView& node, int /*output*/, Shape& shape) {
  shape = node.input(0).shape;
  OCTAVO_TRY(CheckAttributeSize(node, kAmounts, 2 * size_t{1} * shape.rank()));
  OCTAVO_TRY(CheckAttributeRange(node, kPadMode, 0, static_cast<int32_t>(PadMode::kEdge)));
  if (node.input(kPadValue).elements() != 1) {
    return InvalidModel("the constant has shape {}, expected one value",
                        node.input(kPadValue).shape);
  }
  const auto mode = node.get(kPadMode);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    int32_t limit = INT32_MAX;
    if (mode == PadMode::kReflect) limit = shape[axis] - 1;
    if (mode == PadMode::kSymmetric) limit = shape[axis];
    int64_t extent = shape[axis];
    for (const int32_t amount : node.get(kAmounts).subspan(2 * axis, 2)) {
      if (amount < 0 || amount > limit) {
        return InvalidModel("axis {} is padded by {}, expected 0 to {}", axis, amount, limit);
      }
      extent += amount;
    }
    OCTAVO_TRY(SetExtent(shape, axis, extent));
  }
  return {};
}

Status CheckAssign(const NodeView& node) {
  const TensorView state = node.input(0);
  const TensorView value = node.input(kAssignValue);
  if (state.kind != TensorKind::kState) return InvalidModel("'{}' is not state", state.name);
  if (state.shape != value.shape) {
    return InvalidModel("state has shape {}, its new value {}", state.shape, value.shape);
  }
  return CheckSameCodes(value, state);
}

int32_t SlicedPosition(const NodeView& node, int /*input*/) {
  const Walk walk = ReadWalk(node);
  if (walk.rows() != 1 || walk.row_step() != 1) return kScattered;
  return -walk.RowStart(0) * (ElementBits(node.input(0).type) / 8);
}

int32_t JoinedPosition(const NodeView& node, int input) {
  if (AxisSplit(node.output(0).shape, node.get(kAxis)).outer != 1) return kScattered;
  size_t position = 0;
  for (int i = 0; i < input; ++i) position += node.input(i).bytes();
  return static_cast<int32_t>(position);
}

}  // namespace

SliceAxis::SliceAxis(int32_t extent, int32_t begin, int32_t end, int32_t nonzero_step)
    : step(nonzero_step) {
  const int32_t back = step < 0 ? 1 : 0;
  const auto resolve = [&](int32_t at) {
    return Clamp(at < 0 ? at + extent : at, -back, extent - back);
  };
  first = resolve(begin);
  const int64_t distance = (int64_t{resolve(end)} - first) * (step < 0 ? -1 : 1);
  const int64_t stride = step < 0 ? -int64_t{step} : step;
  count = distance <= 0 ? 0 : static_cast<int32_t>((distance + stride - 1) / stride);
  if (count <= 1) step = 1;  // So that step times a stride always fits.
}

Walk ReadWalk(const NodeView& node) {
  const Shape input = node.input(0).shape;
  const auto slice = [&](int axis) {
    const int32_t* range = &node.get(kRanges)[3 * axis];
    return SliceAxis(input[axis], range[0], range[1], range[2]);
  };
  int32_t start = 0;
  for (int axis = 0; &node.op() == &kSlice && axis < input.rank(); ++axis) {
    start += slice(axis).first * StrideOf(input, axis);
  }
  Walk walk(start);
  for (int axis = input.rank() - 1; axis >= 0; --axis) {
    if (&node.op() == &kSlice) {
      walk.AddOuter(slice(axis).count, slice(axis).step * StrideOf(input, axis));
    } else if (&node.op() == &kTile) {
      walk.AddOuter(input[axis], StrideOf(input, axis));
      walk.AddOuter(node.get(kRepeats)[axis], 0);
    } else {
      const int32_t source = node.get(kPermutation)[axis];
      walk.AddOuter(input[source], StrideOf(input, source));
    }
  }
  return walk;
}

constexpr Family kTransposeFamily{
    .attributes = kTransposeAttributes, .infer = InferTranspose, .check = CheckAllSameCodes};

constexpr Family kSliceFamily{.attributes = kSliceAttributes,
                              .aliasing = Aliasing::kPart,
                              .infer = InferSlice,
                              .check = CheckAllSameCodes,
                              .input_position = SlicedPosition};

constexpr Family kTileFamily{
    .attributes = kTileAttributes, .infer = InferTile, .check = CheckAllSameCodes};

constexpr Family kConcatFamily{.max_inputs = kAnyNumber,
                               .attributes = kConcatAttributes,
                               .aliasing = Aliasing::kWhole,
                               .infer = InferConcat,
                               .check = CheckAllSameCodes,
                               .input_position = JoinedPosition};

constexpr Family kPadFamily{
    .max_inputs = 2, .attributes = kPadAttributes, .infer = InferPad, .check = CheckAllSameCodes};

constexpr Family kAssignFamily{
    .min_inputs = 2, .max_inputs = 2, .outputs = 0, .writes_state = true, .check = CheckAssign};

}  // namespace octavo::ops
