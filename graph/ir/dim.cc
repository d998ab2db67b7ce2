#include "graph/ir/dim.h"

#include <algorithm>
#include <optional>

#include "runtime/arithmetic.h"
#include "support/error.h"

namespace octavo {

using Operation = Expression::Operation;

// What a polynomial cannot take apart. Equal ones have equal hashes, which stand for them.
struct Dim::Atom {
  Operation operation;
  Dim left;  // For an axis, its index.
  Dim right;
  int64_t value;
  Interval range;
  uint64_t axes;
  uint64_t hash;
};

struct Dim::Term {
  int64_t coefficient;
  std::vector<std::shared_ptr<const Atom>> factors;  // In order of hash. None for the constant.

  std::strong_ordering Compare(const Term& other) const {
    return std::lexicographical_compare_three_way(
        factors.begin(), factors.end(), other.factors.begin(), other.factors.end(),
        [](const auto& a, const auto& b) { return a->hash <=> b->hash; });
  }
};

namespace {

constexpr size_t kMaxTerms = 64;
constexpr size_t kMaxFactors = 16;

// The finalizer of SplitMix64. The GPU check links this file, and no hashing library.
uint64_t Scramble(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

uint64_t Mix(uint64_t hash, uint64_t value) {
  return Scramble(Scramble(hash + 0x9E3779B97F4A7C15) + value);
}

int64_t Bounded(int64_t number) {
  return std::clamp(number, -kLargestExpression, kLargestExpression);
}

[[noreturn]] void ThrowIntricate() {
  throw Error(ErrorKind::kOpenShape, "an expression over the open axes is too large");
}

}  // namespace

Dim Dim::FromTerms(Terms terms) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return a.Compare(b) < 0; });
  Terms merged;
  for (Term& term : terms) {
    if (merged.empty() || merged.back().Compare(term) != 0) {
      merged.push_back(std::move(term));
    } else {
      merged.back().coefficient =
          Apply(Operation::kAdd, merged.back().coefficient, term.coefficient);
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  Dim result;
  for (const Term& term : merged) {
    int64_t product = term.coefficient;
    for (const auto& factor : term.factors)
      product = Apply(Operation::kMultiply, product, factor->value);
    result.value_ = Apply(Operation::kAdd, result.value_, product);
  }
  if (merged.empty() || merged.back().factors.empty()) return result;
  const auto is_intricate = [](const Term& term) {
    return term.factors.size() > kMaxFactors || std::abs(term.coefficient) >= kLargestExpression;
  };
  if (merged.size() > kMaxTerms || std::ranges::any_of(merged, is_intricate)) ThrowIntricate();
  result.terms_ = std::make_shared<const Terms>(std::move(merged));
  return result;
}

Dim Dim::Axis(int index, const OpenAxis& axis) {
  const Interval range{axis.kind == AxisKind::kCount ? 0 : 1, INT32_MAX};
  return FromTerms(
      {{1,
        {std::make_shared<const Atom>(Atom{Operation::kAxis, index, 0, axis.extent, range,
                                           uint64_t{1} << index, Mix(0, index)})}}});
}

Dim Dim::FromAtom(Operation operation, const Dim& left, const Dim& right) {
  if (operation != Operation::kFloorDivide && left.hash() > right.hash())
    return FromAtom(operation, right, left);
  const Interval range = Apply(operation, left.range(), right.range());
  if (range.min == range.max) return range.min;
  const Atom atom{operation,
                  left,
                  right,
                  Apply(operation, Bounded(left.value_), Bounded(right.value_)),
                  range,
                  left.axes() | right.axes(),
                  Mix(Mix(static_cast<uint64_t>(operation), left.hash()), right.hash())};
  return FromTerms({{1, {std::make_shared<const Atom>(atom)}}});
}

Dim::Terms Dim::ToTerms() const { return is_open() ? *terms_ : Terms{{Bounded(value_), {}}}; }

const Dim::Atom* Dim::AsAtom() const {
  if (!is_open() || terms_->size() != 1) return nullptr;
  const Term& term = terms_->front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

uint64_t Dim::hash() const {
  if (!is_open()) return Mix(1, value_);
  uint64_t hash = 2;
  for (const Term& term : *terms_) {
    hash = Mix(Mix(hash, term.coefficient), term.factors.size());
    for (const auto& factor : term.factors) hash = Mix(hash, factor->hash);
  }
  return hash;
}

int32_t Dim::fixed() const {
  if (is_open()) throw Error(ErrorKind::kOpenShape, "it needs a number that follows an open axis");
  return SaturateToInt32(value_);
}

Interval Dim::range() const {
  if (!is_open()) return {Bounded(value_), Bounded(value_)};
  Interval sum{0, 0};
  for (const Term& term : *terms_) {
    Interval product{term.coefficient, term.coefficient};
    for (const auto& factor : term.factors)
      product = Apply(Operation::kMultiply, product, factor->range);
    sum = Apply(Operation::kAdd, sum, product);
  }
  return sum;
}

uint64_t Dim::axes() const {
  uint64_t axes = 0;
  for (size_t i = 0; is_open() && i < terms_->size(); ++i) {
    for (const auto& factor : (*terms_)[i].factors) axes |= factor->axes;
  }
  return axes;
}

int Dim::AsAxis() const {
  const Atom* atom = AsAtom();
  return atom != nullptr && atom->operation == Operation::kAxis ? atom->left.fixed() : -1;
}

bool operator==(const Dim& left, const Dim& right) {
  if (!left.is_open() || !right.is_open())
    return left.terms_ == right.terms_ && left.value_ == right.value_;
  return left.terms_ == right.terms_ || left.hash() == right.hash();
}

Dim operator+(const Dim& left, const Dim& right) {
  if (!left.is_open() && !right.is_open())
    return Apply(Operation::kAdd, Bounded(left.value_), Bounded(right.value_));
  Dim::Terms terms = left.ToTerms();
  std::ranges::move(right.ToTerms(), std::back_inserter(terms));
  return Dim::FromTerms(std::move(terms));
}

Dim operator*(const Dim& left, const Dim& right) {
  if (!left.is_open() && !right.is_open())
    return Apply(Operation::kMultiply, left.value_, right.value_);
  if (left == 1 || right == 1) return left == 1 ? right : left;
  Dim::Terms terms;
  for (const Dim::Term& a : left.ToTerms()) {
    for (const Dim::Term& b : right.ToTerms()) {
      Dim::Term& product = terms.emplace_back(
          Dim::Term{Apply(Operation::kMultiply, a.coefficient, b.coefficient), {}});
      std::ranges::merge(a.factors, b.factors, std::back_inserter(product.factors), {},
                         &Dim::Atom::hash, &Dim::Atom::hash);
    }
  }
  return Dim::FromTerms(std::move(terms));
}

// Long division, by the terms of the highest degree.
std::optional<Dim> Dim::DivideExactly(Dim dividend, const Dim& divisor) {
  const auto leading = [](const Dim& dim) {
    return std::ranges::max(dim.ToTerms(), [](const Term& a, const Term& b) {
      return a.factors.size() != b.factors.size() ? a.factors.size() < b.factors.size()
                                                  : a.Compare(b) < 0;
    });
  };
  const Term by = leading(divisor);
  Dim quotient;
  for (size_t step = 0; step < kMaxTerms && dividend != 0; ++step) {
    const Term term = leading(dividend);
    Term part{term.coefficient / by.coefficient, {}};
    std::ranges::set_difference(term.factors, by.factors, std::back_inserter(part.factors), {},
                                &Atom::hash, &Atom::hash);
    if (term.coefficient % by.coefficient != 0 ||
        part.factors.size() + by.factors.size() != term.factors.size() ||
        dividend.ToTerms().size() + divisor.terms_->size() > kMaxTerms)
      return {};
    quotient = quotient + FromTerms({part});
    dividend = dividend - FromTerms({part}) * divisor;
  }
  return dividend == 0 ? std::optional(quotient) : std::nullopt;
}

// Whole multiples of the divisor come out of the quotient, and nested quotients become one.
Dim FloorDivide(const Dim& dividend, const Dim& divisor) {
  if (!dividend.is_open() && !divisor.is_open())
    return Apply(Operation::kFloorDivide, Bounded(dividend.value_), Bounded(divisor.value_));
  if (dividend == divisor) return 1;
  const Dim::Terms by = divisor.ToTerms();
  if (by.size() > 1) {
    if (const std::optional<Dim> quotient = Dim::DivideExactly(dividend, divisor)) return *quotient;
  }
  if (by.size() != 1 || by[0].coefficient <= 0)
    return Dim::FromAtom(Operation::kFloorDivide, dividend, divisor);
  const auto& [number, factors] = by[0];
  Dim::Terms whole;
  Dim::Terms rest;
  for (const Dim::Term& term : dividend.ToTerms()) {
    Dim::Term quotient{Apply(Operation::kFloorDivide, term.coefficient, number), {}};
    std::ranges::set_difference(term.factors, factors, std::back_inserter(quotient.factors), {},
                                &Dim::Atom::hash, &Dim::Atom::hash);
    if (quotient.factors.size() + factors.size() != term.factors.size()) quotient.coefficient = 0;
    rest.push_back({term.coefficient - quotient.coefficient * number, term.factors});
    whole.push_back(std::move(quotient));
  }
  const Dim remainder = Dim::FromTerms(rest);
  const Dim result = Dim::FromTerms(std::move(whole));
  if (!remainder.is_open() && (remainder == 0 || !divisor.is_open())) return result;
  const Dim constant = rest[0].factors.empty() ? rest[0].coefficient : 0;
  const Dim inner = remainder - constant;
  if (const Dim::Atom* atom = inner.AsAtom();
      atom != nullptr && atom->operation == Operation::kFloorDivide && !divisor.is_open() &&
      !atom->right.is_open() && atom->right.value_ > 0) {
    return result + FloorDivide(atom->left + constant * atom->right, atom->right * divisor);
  }
  return result + Dim::FromAtom(Operation::kFloorDivide, remainder, divisor);
}

bool Dim::IsAtLeast(const Dim& left, const Dim& right, int depth) {
  if ((left - right).range().min >= 0) return true;
  if (depth == 3) return false;
  const auto at_least = [&](const Dim& a, const Dim& b) { return IsAtLeast(a, b, depth + 1); };
  const Atom* larger = left.AsAtom();
  const Atom* smaller = right.AsAtom();
  return (larger != nullptr && larger->operation == Operation::kMaximum &&
          (at_least(larger->left, right) || at_least(larger->right, right))) ||
         (smaller != nullptr && smaller->operation == Operation::kMinimum &&
          (at_least(left, smaller->left) || at_least(left, smaller->right)));
}

Dim Min(const Dim& left, const Dim& right) {
  if (!left.is_open() && !right.is_open()) return std::min(left.value_, right.value_);
  if (Dim::IsAtLeast(left, right)) return right;
  return Dim::IsAtLeast(right, left) ? left : Dim::FromAtom(Operation::kMinimum, left, right);
}

Dim Max(const Dim& left, const Dim& right) {
  if (!left.is_open() && !right.is_open()) return std::max(left.value_, right.value_);
  if (Dim::IsAtLeast(left, right)) return left;
  return Dim::IsAtLeast(right, left) ? right : Dim::FromAtom(Operation::kMaximum, left, right);
}

Dim Apply(Operation operation, const Dim& left, const Dim& right) {
  switch (operation) {
    case Operation::kAdd: return left + right;
    case Operation::kMultiply: return left * right;
    case Operation::kFloorDivide: return FloorDivide(left, right);
    case Operation::kMinimum: return Min(left, right);
    default: return Max(left, right);
  }
}

int32_t Dim::Build(const Maker& make, std::map<uint64_t, int32_t>& made) const {
  const uint64_t key = hash();
  if (const auto found = made.find(key); found != made.end()) return found->second;
  const auto combine = [&](Operation operation, const Dim& left, const Dim& right) {
    const int32_t first = left.Build(make, made);
    return make({operation, first, right.Build(make, made)});
  };
  const auto build = [&] {
    if (!is_open()) {
      if (value_ != SaturateToInt32(value_)) ThrowIntricate();
      return make({Operation::kNumber, fixed(), 0});
    }
    if (const Atom* atom = AsAtom()) {
      return atom->operation == Operation::kAxis
                 ? make({Operation::kAxis, atom->left.fixed(), 0})
                 : combine(atom->operation, atom->left, atom->right);
    }
    if (terms_->size() > 1) {  // The constant is first among the terms, and reads best last.
      return combine(Operation::kAdd, FromTerms({terms_->begin() + 1, terms_->end()}),
                     FromTerms({terms_->front()}));
    }
    Term rest = terms_->front();
    const Dim last = FromTerms({{1, {rest.factors.back()}}});
    rest.factors.pop_back();
    return combine(Operation::kMultiply, FromTerms({rest}), last);
  };
  return made[key] = build();
}

bool Dims::is_open() const { return std::ranges::any_of(*this, &Dim::is_open); }

Dim Dims::elements(int first, int end) const {
  Dim product = 1;
  for (int axis = first; axis < end; ++axis) product = product * (*this)[axis];
  return product;
}

Ints Dims::values() const {
  Ints values;
  for (const Dim& dim : *this) values.push_back(SaturateToInt32(dim.value()));
  return values;
}

void Substitution::operator()(Dims& dims) {
  const auto make = [&](const Expression& expression) {
    const auto [operation, left, right] = expression;
    if (operation == Operation::kNumber || operation == Operation::kAxis) {
      results_.push_back(operation == Operation::kAxis ? axes_[left] : left);
    } else {
      results_.push_back(Apply(operation, results_[left], results_[right]));
    }
    return results_.rank() - 1;
  };
  for (Dim& dim : dims) {
    if (!dim.is_open()) continue;
    const int32_t index = dim.Build(make, made_);
    dim = results_[index];
  }
}

std::string ToString(const Dim& dim, std::span<const OpenAxis> axes) {
  if (!dim.is_open()) return std::to_string(dim.value());
  constexpr size_t kLongest = 200;
  std::vector<std::pair<std::string, Operation>> texts;
  const auto spell = [&](const Expression& expression) -> std::string {
    const auto [operation, left, right] = expression;
    if (operation == Operation::kNumber) return std::to_string(left);
    if (operation == Operation::kAxis) return axes[left].name;
    const auto factor = [&](int32_t index) {
      const auto& [text, own] = texts[index];
      const bool loose = own == Operation::kAdd || own == Operation::kFloorDivide ||
                         (own == Operation::kMultiply && index == expression.right);
      return loose ? "(" + text + ")" : text;
    };
    const std::string& second = texts[right].first;
    switch (operation) {
      case Operation::kAdd:
        return texts[left].first + (second[0] == '-' ? " - " + second.substr(1) : " + " + second);
      case Operation::kMultiply: return factor(left) + " * " + factor(right);
      case Operation::kFloorDivide: return factor(left) + " // " + factor(right);
      default:
        return fmt::format("{}({}, {})", operation == Operation::kMinimum ? "min" : "max",
                           texts[left].first, second);
    }
  };
  std::map<uint64_t, int32_t> made;
  const int32_t index = dim.Build(
      [&](const Expression& expression) {
        const std::string text = spell(expression);
        const bool cut = text.size() > kLongest && expression.operation != Operation::kAxis;
        texts.emplace_back(cut ? "..." : text, expression.operation);
        return static_cast<int32_t>(texts.size() - 1);
      },
      made);
  return texts[index].first;
}

std::string ToString(const Dims& dims, std::span<const OpenAxis> axes) {
  std::string text;
  for (const Dim& dim : dims) text += (text.empty() ? "" : ", ") + ToString(dim, axes);
  return "[" + text + "]";
}

}  // namespace octavo
