// The nodes of the self-test, with their known answers.

#pragma once

#include <optional>
#include <vector>

#include "runtime/ops/all.h"

namespace octavo::cuda::self_test {

inline constexpr auto kInt8 = DataType::kInt8;
inline constexpr auto kUInt8 = DataType::kUInt8;
inline constexpr auto kInt16 = DataType::kInt16;
inline constexpr auto kFloat = DataType::kFloat32;

inline constexpr int32_t kFraction = 1518500250;

struct TestOperand {
  DataType type;
  Shape shape;  // Of rank 0 for an omitted operand.
  bool is_constant = false;
};

struct TestAttribute {
  const AttributeSpec& spec;
  std::vector<int32_t> words;  // A table's bytes are those of these.
  std::vector<float> floats = {};
};

// One lowered node, whose operands hold seeded values.
struct TestCase {
  const Operator& op;
  std::vector<TestOperand> inputs;
  TestOperand output;
  std::vector<TestAttribute> attributes;
  uint32_t answer;  // FNV-1a of the first output.
  std::vector<TestOperand> other_outputs = {};
  std::optional<int> tile = {};
};

std::vector<TestCase> SumCases();
std::vector<TestCase> CodeCases();
std::vector<TestCase> FloatCases();

}  // namespace octavo::cuda::self_test
