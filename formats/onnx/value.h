// A tensor with arithmetic operators, so that a translator can spell out a formula as it is
// written.

#pragma once

#include "formats/onnx/node_reader.h"
#include "runtime/ops/all.h"

namespace octavo::onnx {

// Each operation appends a node. Its other operand is a tensor, or else a number or a Dim, which
// takes this one's type.
class Value {
 public:
  Value(NodeReader& node, TensorId id) : node_(&node), id_(id) {}
  operator TensorId() const { return id_; }

  Dims dims() const { return node_->dims(id_); }
  Value Like(TensorId id) const { return {*node_, id}; }
  Value Like(double number) const { return Like(node_->Scalar(id_, number)); }
  Value Like(const Dim& extent) const {
    return Like(node_->Extents(node_->type(id_), {}, {extent}));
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
    return Add(op, {id_, Like(other)}, {}, node_->Temporary(DataType::kBool));
  }
  Value Below(const auto& other) const { return Compare(ops::kLess, other); }
  Value Above(const auto& other) const { return Like(other).Below(*this); }
  Value Within(const auto& low, const auto& high) const {  // Both ends are included.
    const Value reaches = Like(low).Compare(ops::kLessEqual, *this);
    return reaches.AtMost(Compare(ops::kLessEqual, high));
  }
  // This value where `condition` holds, and the other elsewhere.
  Value Where(TensorId condition, const auto& otherwise) const {
    return Add(ops::kSelect, {condition, id_, Like(otherwise)}, {}, node_->TemporaryLike(id_));
  }

  Value Cast(DataType type) const { return Like(node_->Cast(id_, type)); }
  Value Reshape(const Dims& shape) const { return Like(node_->Reshape(id_, shape)); }
  Value Transpose(const Ints& permutation) const {
    return Like(node_->Transpose(id_, permutation));
  }
  // One index of an axis, which keeps an extent of 1.
  Value At(int axis, int32_t index) const {
    return Like(node_->Slice(id_, axis, index, index + 1));
  }
  // Its elements along that axis of a tensor of that rank.
  Value Along(int axis, int rank) const {
    Dims shape(rank, 1);
    shape[ResolveAxis(axis, rank)] = dims().elements();
    return Reshape(shape);
  }

 private:
  // Every step of a formula on constants leaves a new one, so each is charged at once.
  Value Add(const Operator& op, std::vector<TensorId> inputs, Attributes attributes = {},
            TensorId into = kNoTensor) const {
    const TensorId result = node_->Add(op, std::move(inputs), std::move(attributes), into);
    node_->importer().Charge();
    return Like(result);
  }

  NodeReader* node_;
  TensorId id_;
};

}  // namespace octavo::onnx
