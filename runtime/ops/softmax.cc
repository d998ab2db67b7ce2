#include "runtime/ops/softmax.h"

#include <algorithm>
#include <array>

#include "runtime/ops/common.h"

namespace octavo::ops {
namespace {

constexpr std::array kAttributes = {kBeta, kExponentials};

Status Check(const NodeView& node) {
  const TensorView input = node.input(0);
  const TensorView output = node.output(0);
  if (input.type == DataType::kFloat32) return CheckType("output", output, input.type);
  OCTAVO_TRY(CheckQuantized("input", input));
  OCTAVO_TRY(CheckQuantized("output", output));
  if (input.type == DataType::kInt16) return Unsupported("input is int16, expected 8 bits");
  // A first entry of one keeps every row's sum, which is a divisor, above zero.
  const auto table = node.ints(kExponentials.name);
  if (table.size() != kExponentialCount || table[0] != INT32_MAX || std::ranges::min(table) < 0) {
    return InvalidModel("attribute 'exponentials' is not a table of {} fractions starting at one",
                        kExponentialCount);
  }
  return {};
}

}  // namespace

constexpr Family kSoftmaxFamily{.attributes = kAttributes, .infer = InferSameShape, .check = Check};
constexpr Operator kSoftmax{"softmax", &kSoftmaxFamily, {OutputRange::kUnit}};

}  // namespace octavo::ops
