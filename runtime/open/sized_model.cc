#include "runtime/open/sized_model.h"

#include <algorithm>
#include <new>

#include "runtime/open/lowering.h"
#include "runtime/ops/reduce.h"
#include "runtime/ops/resize.h"

namespace octavo {
namespace {

using Operation = Expression::Operation;

bool IsQuantizedMean(const NodeView& node) {
  return &node.op() == &ops::kMean && node.input(0).is_quantized();
}

// Told by its attribute, so that firmware without a resize does not link the family.
bool IsResize(const NodeView& node) { return node.has(ops::kPositions); }

Status CheckExtents(const TensorView& tensor) {
  if (AnyOf(tensor.shape, [](int32_t extent) { return extent < 1; }))
    return Unsupported("'{}' would be empty, with shape {}", tensor.name, tensor.shape);
  return tensor.quantization.per_channel() ? CheckTensor(tensor) : Status();
}

}  // namespace

bool SizedModel::Decode(const Model& model, const OpenShapes& shapes, Span<const int32_t> bounds,
                        BumpAllocator& allocator) {
  size_t attribute_count = 0;
  for (int i = 0; i < model.node_count(); ++i) attribute_count += model.node(i).attribute_count();
  auto* ranges = allocator.Allocate<Interval>(shapes.expressions().size());
  auto* axes = allocator.Allocate<uint64_t>(shapes.expressions().size());
  results_ = allocator.Allocate<int64_t>(shapes.expressions().size());
  targets_ = allocator.Allocate<int32_t*>(shapes.values().size());
  nodes_ = allocator.Allocate<NodeEntry>(model.node_count());
  auto* tensors = allocator.Allocate<TensorView>(model.tensor_count());
  auto* nodes = allocator.Allocate<DecodedModel::Node>(model.node_count());
  auto* attributes = allocator.Allocate<AttributeView>(attribute_count);
  decoded_ = allocator.Allocate<DecodedModel>(1);
  if (decoded_ == nullptr) return false;

  *decoded_ = {tensors, nodes};
  for (int i = 0; i < model.tensor_count(); ++i)
    new (tensors + i) TensorView(model.tensor(TensorId{i}));
  for (int i = 0; i < model.node_count(); ++i) {
    const ModelNode node = model.node(i);
    nodes[i] = {&node.op(),
                node.input_ids(),
                node.output_ids(),
                {attributes, attributes + node.attribute_count()},
                node.node_};
    nodes_[i] = {};
    for (int k = 0; k < node.attribute_count(); ++k) {
      AttributeView& attribute = *new (attributes++) AttributeView(node.attribute_at(k));
      attribute.is_checked = true;
      for (const AttributeSpec& spec : node.op().family->attributes) {
        if (SameName(spec.name, attribute.name)) attribute.name = spec.name;  // For fast look-up.
      }
    }
  }
  model_ = model;
  model_.decoded_ = decoded_;
  shapes_ = shapes;
  SetLargestShapes(bounds, ranges, axes);
  return CopyOpenAttributes(model, allocator);
}

// Intervals overrate an expression that names an axis twice, such as a length padded to a multiple.
// So those of one axis are tried at each of its extents, if any is loose and that takes little
// time.
void SizedModel::NarrowRanges(Span<const int32_t> bounds, Interval* ranges, uint64_t* axes) {
  constexpr uint64_t kMostSteps = 1 << 22;
  const Span<const Expression> expressions = shapes_.expressions();
  const auto is_leaf = [&](size_t i) { return expressions[i].operation <= Operation::kAxis; };
  shapes_.Evaluate([&](int axis) { return int64_t{bounds[axis]}; }, results_);
  if (!AnyOf(shapes_.extents(), [&](const OpenExtent& extent) {
        return ranges[extent.expression].max != results_[extent.expression];
      }))
    return;
  for (size_t i = 0; i < expressions.size(); ++i) {
    const auto [operation, left, right] = expressions[i];
    axes[i] = operation == Operation::kAxis ? uint64_t{1} << left : 0;
    if (!is_leaf(i)) axes[i] = axes[left] | axes[right];
  }
  for (int axis = 0; axis < shapes_.axis_count(); ++axis) {
    if (shapes_.axis(axis).kind == AxisKind::kCount ||
        expressions.size() * static_cast<uint64_t>(bounds[axis]) > kMostSteps)
      continue;
    for (int64_t extent = 1; extent <= bounds[axis]; ++extent) {
      shapes_.Evaluate([&](int) { return extent; }, results_);
      for (size_t i = 0; i < expressions.size(); ++i) {
        if (axes[i] != uint64_t{1} << axis) continue;
        if (extent == 1) ranges[i] = {results_[i], results_[i]};
        ranges[i] = {std::min(ranges[i].min, results_[i]), std::max(ranges[i].max, results_[i])};
      }
    }
  }
  for (size_t i = 0; i < expressions.size(); ++i) {
    const auto [operation, left, right] = expressions[i];
    if (!is_leaf(i) && __builtin_popcountll(axes[i]) != 1)
      ranges[i] = Apply(operation, ranges[left], ranges[right]);
  }
}

void SizedModel::SetLargestShapes(Span<const int32_t> bounds, Interval* ranges, uint64_t* axes) {
  const auto range_of = [&](int axis) {
    return Interval{shapes_.axis(axis).kind == AxisKind::kCount ? 0 : 1, bounds[axis]};
  };
  shapes_.Evaluate(range_of, ranges);
  NarrowRanges(bounds, ranges, axes);
  for (const auto [id, axis, expression] : shapes_.extents()) {
    TensorView& tensor = decoded_->tensors[Index(id)];
    const auto [low, high] = ranges[expression];
    if (low != high || high != tensor.shape[axis]) tensor.open_axes |= 1U << axis;
    tensor.shape[axis] = SaturateToInt32(std::max<int64_t>(high, 0));
  }
}

// The file cannot be written to, so each attribute that changes moves to the caller's memory.
bool SizedModel::CopyOpenAttributes(const Model& stored, BumpAllocator& allocator) {
  bool fits = true;
  const auto move = [&](AttributeView& attribute, uint64_t capacity) {
    auto* copy = allocator.Allocate<int32_t>(std::max<uint64_t>(capacity, attribute.ints.size()));
    fits = fits && copy != nullptr;
    if (copy == nullptr) return copy;
    std::copy(attribute.ints.begin(), attribute.ints.end(), copy);
    attribute.ints = {copy, attribute.ints.size()};
    attribute.is_checked = false;
    return copy;
  };
  int32_t** target = targets_;
  for (const auto [node, index, place, expression] : shapes_.values()) {
    AttributeView& attribute = decoded_->nodes[node].attributes[index];
    if (attribute.ints.data() == stored.node(node).attribute_at(index).ints.data())
      move(attribute, 0);
    *target++ = const_cast<int32_t*>(attribute.ints.data()) + place;
    nodes_[node].is_open = true;
  }
  for (int i = 0; i < model_.node_count(); ++i) {
    const ModelNode node = model_.node(i);
    for (const auto ids : {node.input_ids(), node.output_ids()}) {
      for (const TensorId id : ids) nodes_[i].is_open |= model_.tensor(id).open_axes != 0;
    }
    if (!nodes_[i].is_open || !(IsResize(node) || IsQuantizedMean(node))) continue;
    const char* name = IsResize(node) ? ops::kPositions.name : ops::kMultipliers.name;
    const Shape size = node.output(0).shape;
    for (AttributeView& attribute : decoded_->nodes[i].attributes) {
      if (!SameName(attribute.name, name)) continue;
      nodes_[i].lowered =
          move(attribute, IsResize(node) ? 2 * (uint64_t{0} + size[1] + size[2]) : 0);
    }
  }
  return fits;
}

void SizedModel::SetExtents(Span<const int32_t> extents) {
  shapes_.Evaluate([&](int axis) { return int64_t{extents[axis]}; }, results_);
  for (const auto [id, axis, expression] : shapes_.extents())
    decoded_->tensors[Index(id)].shape[axis] = SaturateToInt32(results_[expression]);
  int32_t** target = targets_;
  for (const OpenValue& value : shapes_.values())
    **target++ = SaturateToInt32(results_[value.expression]);
}

Status SizedModel::Lower(int index, const ModelNode& node) {
  int32_t* lowered = nodes_[index].lowered;
  if (IsQuantizedMean(node)) {
    const Multiplier multiplier = lowering::MeanMultiplier(node);
    lowered[0] = multiplier.fraction;
    lowered[1] = multiplier.shift;
    return {};
  }
  const Shape size = node.output(0).shape;
  for (AttributeView& attribute : decoded_->nodes[index].attributes) {
    if (attribute.ints.data() == lowered)
      attribute.ints = {lowered, 2 * (size_t{0} + size[1] + size[2])};
  }
  return lowering::WriteResizePositions(node, lowered);
}

Status SizedModel::LowerNodes() {
  for (int i = 0, end = model_.node_count(); i < end; ++i) {
    if (nodes_[i].lowered != nullptr) OCTAVO_TRY(Lower(i, model_.node(i)));
  }
  return {};
}

Status SizedModel::UpdateNode(int index) {
  if (!nodes_[index].is_open) return {};
  const ModelNode node = model_.node(index);
  for (const TensorId id : node.input_ids()) {
    if (id != kNoTensor && decoded_->tensors[Index(id)].open_axes != 0)
      OCTAVO_TRY(CheckExtents(decoded_->tensors[Index(id)]));
  }
  const Family& family = *node.op().family;
  int output = 0;
  for (const TensorId id : node.output_ids()) {
    const TensorView& tensor = decoded_->tensors[Index(id)];
    Shape expected;
    OCTAVO_TRY(family.infer(node, output++, expected));
    if (tensor.shape != expected) {
      return Unsupported("the model was not converted for such extents: '{}' would be {}, not {}",
                         tensor.name, expected, tensor.shape);
    }
    OCTAVO_TRY(CheckExtents(tensor));
  }
  if (nodes_[index].lowered != nullptr) OCTAVO_TRY(Lower(index, node));
  return family.check(node);
}

}  // namespace octavo
