// An integer that may depend on a graph's open axes, such as an extent.
//
// It is a polynomial over axes, quotients, minima and maxima, in a normal form, so that two ways to
// the same extent usually compare equal. It also knows its value at the graph's present extents.

#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/open/open_shapes.h"

namespace octavo {

using Ints = std::vector<int32_t>;

struct OpenAxis {
  std::string name;
  AxisKind kind = AxisKind::kLength;
  int32_t extent = 1;  // The present one.
  int32_t bound = 0;   // 0 leaves it to whoever runs the model.
};

class Dim {
 public:
  Dim() = default;
  Dim(std::integral auto number) : value_(static_cast<int64_t>(number)) {}
  static Dim Axis(int index, const OpenAxis& axis);

  bool is_open() const { return terms_ != nullptr; }
  int64_t value() const { return value_; }  // At the present extents.
  // Saturated to 32 bits. An Error of kind kOpenShape if it is open.
  int32_t fixed() const;
  Interval range() const;  // At any extents.
  // A bit for each axis that it depends on.
  uint64_t axes() const;
  // The axis that it is, or -1.
  int AsAxis() const;

  // True only if they are equal at all extents. False does not prove that they ever differ.
  friend bool operator==(const Dim& left, const Dim& right);

  // Each throws an Error if the result is too large or too intricate.
  friend Dim operator+(const Dim& left, const Dim& right);
  friend Dim operator*(const Dim& left, const Dim& right);
  friend Dim FloorDivide(const Dim& dividend, const Dim& divisor);
  friend Dim Min(const Dim& left, const Dim& right);
  friend Dim Max(const Dim& left, const Dim& right);

  // Builds it from numbers, axes and operations on earlier results. `make` is given each of those
  // as an Expression, and returns a handle to the result. `made` saves repeats between calls.
  using Maker = std::function<int32_t(const Expression& expression)>;
  int32_t Build(const Maker& make, std::map<uint64_t, int32_t>& made) const;

 private:
  struct Atom;
  struct Term;
  using Terms = std::vector<Term>;

  static Dim FromTerms(Terms terms);
  static Dim FromAtom(Expression::Operation operation, const Dim& left, const Dim& right);
  static std::optional<Dim> DivideExactly(Dim dividend, const Dim& divisor);
  static bool IsAtLeast(const Dim& left, const Dim& right, int depth = 0);
  Terms ToTerms() const;
  const Atom* AsAtom() const;
  uint64_t hash() const;

  int64_t value_ = 0;
  std::shared_ptr<const Terms> terms_;  // Null for a number.
};

Dim FloorDivide(const Dim& dividend, const Dim& divisor);
Dim Min(const Dim& left, const Dim& right);
Dim Max(const Dim& left, const Dim& right);
inline Dim operator-(const Dim& left, const Dim& right) { return left + right * -1; }
inline Dim CeilDivide(const Dim& dividend, const Dim& divisor) {
  return FloorDivide(dividend + divisor - 1, divisor);
}
// These give 1 or 0.
inline Dim Less(const Dim& left, const Dim& right) { return Min(Max(right - left, 0), 1); }
inline Dim Equal(const Dim& left, const Dim& right) {
  return 1 - Less(left, right) - Less(right, left);
}
// An operation that is no number or axis.
Dim Apply(Expression::Operation operation, const Dim& left, const Dim& right);

// A shape, or the integers of an attribute.
class Dims : public std::vector<Dim> {
 public:
  using std::vector<Dim>::vector;
  Dims() = default;
  Dims(const Shape& shape) : std::vector<Dim>(shape.begin(), shape.end()) {}
  Dims(const Ints& values) : std::vector<Dim>(values.begin(), values.end()) {}

  int rank() const { return static_cast<int>(size()); }
  Dim last() const { return empty() ? 1 : back(); }
  bool is_open() const;
  // The product of [first, end).
  Dim elements(int first, int end) const;
  Dim elements() const { return elements(0, rank()); }
  Ints values() const;  // At the present extents, saturated to 32 bits.
};

// Replaces axes in expressions, each by the Dim at its index.
class Substitution {
 public:
  explicit Substitution(Dims axes) : axes_(std::move(axes)) {}

  void operator()(Dims& dims);

 private:
  Dims axes_;
  Dims results_;
  std::map<uint64_t, int32_t> made_;
};

// "2 * (height + 1)", with the names of `axes`. A long one is cut short.
std::string ToString(const Dim& dim, std::span<const OpenAxis> axes);
std::string ToString(const Dims& dims, std::span<const OpenAxis> axes);

}  // namespace octavo
