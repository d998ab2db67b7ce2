#include "runtime/open/open_shapes.h"

#include <algorithm>

#include "schema/open_shapes_generated.h"

namespace octavo {
namespace {

using Operation = Expression::Operation;

static_assert(static_cast<int>(schema::AxisKind::MAX) == static_cast<int>(AxisKind::kCount));
static_assert(static_cast<int>(schema::Operation::MAX) == static_cast<int>(Operation::kMaximum));

template <typename View, typename Stored>
Span<const View> SpanOf(const flatbuffers::Vector<const Stored*>* vector) {
  static_assert(sizeof(View) == sizeof(Stored));
  return {reinterpret_cast<const View*>(vector->Data()), vector->size()};
}

bool IsIndex(int32_t index, size_t count) {
  return index >= 0 && static_cast<size_t>(index) < count;
}

int64_t Saturate(int64_t value) {
  return std::clamp(value, -kLargestExpression, kLargestExpression);
}

}  // namespace

int64_t Apply(Operation operation, int64_t left, int64_t right) {
  int64_t product = 0;
  switch (operation) {
    case Operation::kAdd: return Saturate(left + right);
    case Operation::kMultiply:
      if (!__builtin_mul_overflow(left, right, &product)) return Saturate(product);
      return (left < 0) == (right < 0) ? kLargestExpression : -kLargestExpression;
    case Operation::kFloorDivide:
      if (right == 0) return 0;
      return left / right - (left % right != 0 && (left < 0) != (right < 0) ? 1 : 0);
    case Operation::kMinimum: return std::min(left, right);
    default: return std::max(left, right);
  }
}

// Each operation is monotonic in either operand, as long as no divisor crosses zero.
Interval Apply(Operation operation, Interval left, Interval right) {
  if (operation == Operation::kFloorDivide && right.min <= 0 && right.max >= 0) {
    const int64_t largest = std::max(-left.min, left.max);
    return {-largest, largest};
  }
  const auto [low, high] =
      std::minmax({Apply(operation, left.min, right.min), Apply(operation, left.min, right.max),
                   Apply(operation, left.max, right.min), Apply(operation, left.max, right.max)});
  return {low, high};
}

Status CheckExtent(const AxisView& axis, int64_t extent, int32_t bound) {
  if (extent < 1) return InvalidArgument("axis '{}' is {}, expected at least 1", axis.name, extent);
  if (bound == 0 || extent <= bound) return {};
  return InvalidArgument("axis '{}' is {}, which is past its bound of {}", axis.name, extent,
                         bound);
}

Status OpenShapes::LoadAxes(Span<const std::byte> bytes, OpenShapes& shapes) {
  OpenShapes loaded;
  if (!bytes.empty()) {
    flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    if (reinterpret_cast<uintptr_t>(bytes.data()) % kModelAlignment != 0 ||
        !schema::VerifyOpenShapesBuffer(verifier))
      return InvalidModel("its open shapes are damaged");
    loaded.root_ = schema::GetOpenShapes(bytes.data());
    OCTAVO_TRY(loaded.CheckAxes());
  }
  shapes = loaded;
  return {};
}

Status OpenShapes::Load(const Model& model, OpenShapes& shapes) {
  OpenShapes loaded;
  OCTAVO_TRY(LoadAxes(model.open_shapes(), loaded));
  OCTAVO_TRY(loaded.CheckReferences(model));
  shapes = loaded;
  return {};
}

Status OpenShapes::CheckAxes() const {
  if (axis_count() > kMaxOpenAxes)
    return Unsupported("it has more than {} open axes", kMaxOpenAxes);
  for (int i = 0; i < axis_count(); ++i) {
    const auto [name, kind, extent, bound] = axis(i);
    if (kind > AxisKind::kCount) return Unsupported("axis '{}' is of an unknown kind", name);
    if (extent < 1 || bound < 0 || (bound > 0 && extent > bound))
      return InvalidModel("axis '{}' has extent {} and bound {}", name, extent, bound);
    if (FindAxis(name) != i) return InvalidModel("two axes are named '{}'", name);
  }
  return {};
}

Status OpenShapes::CheckReferences(const Model& model) const {
  size_t count = 0;
  for (const auto [operation, left, right] : expressions()) {
    const bool valid = operation == Operation::kNumber ||
                       (operation == Operation::kAxis
                            ? IsIndex(left, axis_count())
                            : operation > Operation::kAxis && operation <= Operation::kMaximum &&
                                  IsIndex(left, count) && IsIndex(right, count));
    if (!valid) return InvalidModel("expression {} is unknown, or refers to nothing", count);
    ++count;
  }
  for (const auto [id, own_axis, expression] : extents()) {
    const auto index = static_cast<int32_t>(id);
    if (!IsIndex(index, model.arena_tensor_count()) || !IsIndex(expression, count) ||
        model.tensor(id).kind != TensorKind::kActivation ||
        !IsIndex(own_axis, model.tensor(id).shape.rank())) {
      return InvalidModel("axis {} of tensor {} cannot be open", own_axis, index);
    }
  }
  for (const auto [node, attribute, index, expression] : values()) {
    if (!IsIndex(node, model.node_count()) || !IsIndex(expression, count) ||
        !IsIndex(attribute, model.node(node).attribute_count()) ||
        !IsIndex(index, model.node(node).attribute_at(attribute).ints.size())) {
      return InvalidModel("attribute {} of node {} cannot be open", attribute, node);
    }
  }
  return {};
}

int OpenShapes::axis_count() const {
  return root_ == nullptr ? 0 : static_cast<int>(root_->axes()->size());
}

AxisView OpenShapes::axis(int index) const {
  const schema::Axis& stored = *root_->axes()->Get(index);
  return {stored.name()->c_str(), static_cast<AxisKind>(stored.kind()), stored.extent(),
          stored.bound()};
}

int OpenShapes::FindAxis(const char* name) const {
  for (int i = 0; i < axis_count(); ++i) {
    if (SameName(axis(i).name, name)) return i;
  }
  return -1;
}

int OpenShapes::AxisOf(TensorId tensor, int own_axis) const {
  for (const OpenExtent& extent : extents()) {
    if (extent.tensor != tensor || extent.axis != own_axis) continue;
    const Expression& expression = expressions()[extent.expression];
    return expression.operation == Operation::kAxis ? expression.left : -1;
  }
  return -1;
}

Span<const Expression> OpenShapes::expressions() const {
  return root_ == nullptr ? Span<Expression>() : SpanOf<Expression>(root_->expressions());
}

Span<const OpenExtent> OpenShapes::extents() const {
  return root_ == nullptr ? Span<OpenExtent>() : SpanOf<OpenExtent>(root_->extents());
}

Span<const OpenValue> OpenShapes::values() const {
  return root_ == nullptr ? Span<OpenValue>() : SpanOf<OpenValue>(root_->values());
}

}  // namespace octavo
