// A model's open axes, and the expressions by which its extents and attributes follow them.
//
// It is read in place, like the model. Once Load has succeeded, every index in it is safe to use.

#pragma once

#include <cstdint>
#include <type_traits>

#include "runtime/model.h"

namespace octavo {

namespace schema {
struct OpenShapes;
}  // namespace schema

// The values are those of the file format.
enum class AxisKind : uint8_t {
  kBatch,   // Nothing is mixed along it.
  kLength,  // Any other that the caller sets.
  kCount,   // A `trim` node sets it during a run. It may be 0, and INT32_MAX keeps everything.
};

struct AxisView {
  const char* name;
  AxisKind kind;
  int32_t extent;  // That which the model's shapes are stored for.
  int32_t bound;   // 0 if the file has none.
};

inline constexpr int kMaxOpenAxes = 64;

// That the extent is positive, and within the bound unless that is 0.
Status CheckExtent(const AxisView& axis, int64_t extent, int32_t bound);

// These three have the layout of the file's structs.

struct Expression {
  enum class Operation : int32_t {
    kNumber,
    kAxis,
    kAdd,
    kMultiply,
    kFloorDivide,
    kMinimum,
    kMaximum
  };

  Operation operation;
  // The number, the axis's index, or like `right` the index of an earlier expression.
  int32_t left;
  int32_t right;
};

struct OpenExtent {
  TensorId tensor;
  int32_t axis;
  int32_t expression;
};

// One integer of an attribute.
struct OpenValue {
  int32_t node;
  int32_t attribute;
  int32_t index;
  int32_t expression;
};

// Inclusive.
struct Interval {
  int64_t min;
  int64_t max;
};

// Results saturate at this, far beyond any extent. Division by zero gives zero.
inline constexpr int64_t kLargestExpression = int64_t{1} << 61;
int64_t Apply(Expression::Operation operation, int64_t left, int64_t right);
// All results lie within this, though not all of it need be reached.
Interval Apply(Expression::Operation operation, Interval left, Interval right);

class OpenShapes {
 public:
  // A model with fixed shapes has empty ones. On failure `shapes` is unchanged.
  static Status Load(const Model& model, OpenShapes& shapes);
  // From Model::open_shapes(), for a caller that will look only at the axes.
  static Status LoadAxes(Span<const std::byte> bytes, OpenShapes& shapes);

  int axis_count() const;
  AxisView axis(int index) const;
  // -1 if there is no such axis.
  int FindAxis(const char* name) const;
  // The open axis that is just that extent of the tensor, or -1.
  int AxisOf(TensorId tensor, int axis) const;

  Span<const Expression> expressions() const;
  Span<const OpenExtent> extents() const;
  Span<const OpenValue> values() const;

  // Fills `results` with the value of each expression. `Value` is int64_t or Interval, and
  // `axis_value` gives an axis's from its index.
  template <typename Value, typename AxisValue>
  void Evaluate(const AxisValue& axis_value, Value* results) const {
    Value* next = results;
    for (const auto [operation, left, right] : expressions()) {
      if (operation == Expression::Operation::kAxis) {
        *next++ = axis_value(left);
      } else if (operation != Expression::Operation::kNumber) {
        *next++ = Apply(operation, results[left], results[right]);
      } else if constexpr (std::is_same_v<Value, Interval>) {
        *next++ = {left, left};
      } else {
        *next++ = left;
      }
    }
  }

 private:
  Status CheckAxes() const;
  Status CheckReferences(const Model& model) const;

  const schema::OpenShapes* root_ = nullptr;
};

}  // namespace octavo
