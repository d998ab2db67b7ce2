// A tensor with arithmetic operators, so that an importer can spell out a formula as it is
// written.

#pragma once

#include "graph/edit/builder.h"
#include "runtime/ops/all.h"

namespace octavo {

// Each operation appends a node. Its other operand is a tensor, or else a number or a Dim, which
// takes this one's type.
class Value {
 public:
  Value(Builder& builder, TensorId id) : builder_(&builder), id_(id) {}
  operator TensorId() const { return id_; }

  Dims dims() const { return builder_->dims(id_); }
  Value Like(TensorId id) const { return {*builder_, id}; }
  Value Like(double number) const { return Like(builder_->Scalar(id_, number)); }
  Value Like(const Dim& extent) const {
    return Like(builder_->Extents(builder_->type(id_), {}, {extent}));
  }

  Value Apply(const Operator& op) const { return Add(op, {id_}); }
  Value Apply(const Operator& op, const auto& other) const { return Add(op, {id_, Like(other)}); }
  Value operator+(const auto& other) const { return Apply(ops::kAdd, other); }
  Value operator-(const auto& other) const { return Apply(ops::kSub, other); }
  Value operator*(const auto& other) const { return Apply(ops::kMul, other); }
  Value operator/(const auto& other) const { return Apply(ops::kDiv, other); }
  friend Value operator-(double number, const Value& x) { return x.Like(number) - x; }
  Value AtLeast(const auto& other) const { return Apply(ops::kMaximum, other); }
  Value AtMost(const auto& other) const { return Apply(ops::kMinimum, other); }
  // For floats, in one node that a layer can absorb.
  Value Clip(float low, float high) const {
    return Add(ops::kClip, {id_}, {{ops::kClamp, Floats{low, high}}});
  }

  // These give bools.
  Value Compare(const Operator& op, const auto& other) const {
    return Charged(builder_->Compare(op, id_, Like(other)));
  }
  Value Below(const auto& other) const { return Compare(ops::kLess, other); }
  Value Above(const auto& other) const { return Like(other).Below(*this); }
  Value Within(const auto& low, const auto& high) const {  // Both ends are included.
    const Value reaches = Like(low).Compare(ops::kLessEqual, *this);
    return reaches.AtMost(Compare(ops::kLessEqual, high));
  }
  // This value where `condition` holds, and the other elsewhere.
  Value Where(TensorId condition, const auto& otherwise) const {
    return Charged(builder_->Select(condition, id_, Like(otherwise)));
  }

  Value Cast(DataType type) const { return Like(builder_->Cast(id_, type)); }
  Value Reshape(const Dims& shape) const { return Like(builder_->Reshape(id_, shape)); }
  Value Transpose(const Ints& permutation) const {
    return Like(builder_->Transpose(id_, permutation));
  }
  // One index of an axis, which keeps an extent of 1.
  Value At(int axis, int32_t index) const {
    return Like(builder_->Slice(id_, axis, index, index + 1));
  }
  // Its elements along that axis of a tensor of that rank.
  Value Along(int axis, int rank) const {
    Dims shape(rank, 1);
    shape[ResolveAxis(axis, rank)] = dims().elements();
    return Reshape(shape);
  }

 private:
  // Every step of a formula on constants leaves a new one, so each is charged at once.
  Value Charged(TensorId result) const {
    builder_->Charge();
    return Like(result);
  }
  Value Add(const Operator& op, std::vector<TensorId> inputs, Attributes attributes = {}) const {
    return Charged(builder_->Add(op, std::move(inputs), std::move(attributes)));
  }

  Builder* builder_;
  TensorId id_;
};

// The vector 0, 1... of that length.
inline TensorId Positions(Builder& builder, DataType type, const Dim& count) {
  const TensorId start = builder.Extents(type, {}, {Dim(0)});
  const TensorId limit = builder.Extents(type, {}, {count});
  return builder.Range(start, limit, builder.Scalar(start, 1));
}

// The same for one axis of a shape, with an extent of 1 for each of the others.
inline Value PositionsAlong(Builder& builder, DataType type, const Dims& shape, int axis) {
  return Value(builder, Positions(builder, type, shape[axis])).Along(axis, shape.rank());
}

}  // namespace octavo
