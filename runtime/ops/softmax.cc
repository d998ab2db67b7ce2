#include "runtime/ops/softmax.h"

#include <algorithm>
#include <array>

namespace octavo::ops {
namespace {

constexpr AttributeSpec kAttributes[] = {kBeta, kExponentials, kMultipliers, kTable};
constexpr AttributeSpec kLogAttributes[] = {kMultipliers};

// A positive step, and an exponential of one at the row's largest, keep every row's sum, which is
// a divisor, above zero.
Status CheckStep(const NodeView& node) {
  OCTAVO_TRY(CheckMultipliers(node, 1));
  return Multipliers(node)[0].fraction < 0 ? InvalidModel("its multiplier is negative") : Status();
}

Status CheckWide(const NodeView& node) {
  OCTAVO_TRY(CheckType("output", node.output(0), DataType::kInt16));
  OCTAVO_TRY(CheckStep(node));
  OCTAVO_TRY(CheckAttributeSize(node, kTable, 4 * kCurveSamples));
  const Span<const int16_t> curve(reinterpret_cast<const int16_t*>(node.get(kTable).data()),
                                  kCurveSamples);
  if (*std::min_element(curve.begin(), curve.end()) >= 0 && curve.back() > 1) return {};
  return InvalidModel("attribute 'table' does not start with an exponential");
}

Status Check(const NodeView& node) {
  const TensorView input = node.input(0);
  OCTAVO_TRY(CheckFloatOrQuantized(input, node.output(0)));
  if (input.type == DataType::kFloat32) return {};
  if (input.type == DataType::kInt16) return CheckWide(node);
  const auto table = node.get(kExponentials);
  if (table.size() != kExponentialCount || table[0] != INT32_MAX ||
      *std::min_element(table.begin(), table.end()) < 0) {
    return InvalidModel("attribute 'exponentials' is not a table of {} fractions starting at one",
                        kExponentialCount);
  }
  return {};
}

Status CheckLog(const NodeView& node) {
  const TensorView input = node.input(0);
  OCTAVO_TRY(CheckType("output", node.output(0), input.type));
  OCTAVO_TRY(CheckFloatOrQuantized(input, node.output(0)));
  return input.type == DataType::kFloat32 ? Status() : CheckStep(node);
}

}  // namespace

constexpr Family kSoftmaxFamily{.attributes = kAttributes, .infer = InferSameShape, .check = Check};

constexpr Family kLogSoftmaxFamily{
    .attributes = kLogAttributes, .infer = InferSameShape, .check = CheckLog};

}  // namespace octavo::ops
