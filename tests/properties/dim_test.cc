// The normal form of extents against plain arithmetic, on random expressions.

#include "graph/ir/dim.h"

#include <algorithm>
#include <array>
#include <random>

#include "support/error.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

using Operation = Expression::Operation;

// An expression over two axes, with its value at each pair of extents from 1 to kLargest.
struct Tabulated {
  static constexpr int kLargest = 12;

  Dim dim;
  std::array<int64_t, size_t{kLargest} * kLargest> values = {};

  static std::array<int32_t, 2> Extents(size_t cell) {
    return {static_cast<int32_t>(cell / kLargest) + 1, static_cast<int32_t>(cell % kLargest) + 1};
  }
};

std::vector<Tabulated> Leaves() {
  std::vector<Tabulated> leaves = {{Dim::Axis(0, {"a"})}, {Dim::Axis(1, {"b"})}};
  for (size_t cell = 0; cell < leaves[0].values.size(); ++cell) {
    for (int axis = 0; axis < 2; ++axis) leaves[axis].values[cell] = Tabulated::Extents(cell)[axis];
  }
  for (const int number : {-3, -1, 0, 1, 2, 4, 7})
    leaves.emplace_back(Tabulated{number}).values.fill(number);
  return leaves;
}

void CheckEverywhere(const Tabulated& expression) {
  const Interval range = expression.dim.range();
  for (size_t cell = 0; cell < expression.values.size(); ++cell) {
    const auto [a, b] = Tabulated::Extents(cell);
    Dims dims = {expression.dim};
    Substitution({a, b})(dims);
    const int64_t expected = expression.values[cell];
    if (dims[0] == expected && range.min <= expected && expected <= range.max) continue;
    FAIL(ToString(expression.dim, std::vector<OpenAxis>{{"a"}, {"b"}}), " at ", a, ", ", b);
  }
}

TEST_CASE("simplifying an extent keeps its value and its range") {
  int checked = 0;
  for (uint32_t seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    std::vector<Tabulated> made = Leaves();
    for (int step = 0; step < 8; ++step) {
      const Tabulated left = made[made.size() - 1 - random() % (step == 0 ? made.size() : 3)];
      const Tabulated right = made[random() % made.size()];
      const auto operation = static_cast<Operation>(2 + random() % 5);
      if (operation == Operation::kFloorDivide && std::ranges::count(right.values, 0) > 0) continue;
      Tabulated result;
      if (ErrorOf([&] { result.dim = Apply(operation, left.dim, right.dim); }) != "no error")
        continue;
      for (size_t cell = 0; cell < result.values.size(); ++cell)
        result.values[cell] = Apply(operation, left.values[cell], right.values[cell]);
      CheckEverywhere(result);
      checked += result.dim.is_open() ? 1 : 0;
      made.push_back(result);
    }
  }
  CHECK(checked > 500);
}

TEST_CASE("two ways to the same extent compare equal") {
  const Dim a = Dim::Axis(0, {"a"});
  const Dim b = Dim::Axis(1, {"b"});
  CHECK(FloorDivide(a * b * 12, a * 4) == b * 3);
  CHECK((a + 1) * (a - 1) == a * a - 1);
  CHECK(FloorDivide(FloorDivide(a, 2), 2) == FloorDivide(a, 4));
  const Dim even = a * 2 - FloorDivide(a, 2) * 2;
  CHECK(FloorDivide((b + 3) * even * (b - a), even * (b + 3)) == b - a);
  CHECK(Min(a, a + b) == a);
  CHECK(Max(a, 1) == a);
  CHECK_FALSE(FloorDivide(a, 2) * 2 == a);
}

}  // namespace
}  // namespace octavo::testing
