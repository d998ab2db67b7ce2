#include "runtime/ops/unary.h"

#include <array>

#include "runtime/ops/round_once.h"

namespace octavo::ops {
namespace {

constexpr AttributeSpec kAttributes[] = {kAlpha,       kClamp, kCodeRange,    kForm,
                                         kMultipliers, kTable, kFloat32Steps, kRoundOnce};

Status Check(const NodeView& node) {
  const TensorView input = node.input(0);
  const TensorView output = node.output(0);
  OCTAVO_TRY(CheckFloatOrQuantized(input, output));
  OCTAVO_TRY(CheckActivation(node));
  if (input.type == DataType::kFloat32) return {};
  OCTAVO_TRY(CheckAttributeRange(node, kForm, 0, static_cast<int32_t>(UnaryForm::kTanhCurve)));
  const auto form = node.get(kForm);
  if (form == UnaryForm::kLookUp) {
    const size_t entries = size_t{1} << ElementBits(input.type);
    OCTAVO_TRY(CheckMultipliers(node, 0));
    return CheckAttributeSize(node, kTable, entries * ElementBits(output.type) / 8);
  }
  if (form == UnaryForm::kSlopes) return CheckMultipliers(node, 2);
  OCTAVO_TRY(CheckType("input", input, DataType::kInt16));
  if (form == UnaryForm::kCurve) {
    OCTAVO_TRY(CheckMultipliers(node, 0));
    return CheckAttributeSize(node, kTable, 2 * kCurveSamples);
  }
  OCTAVO_TRY(CheckMultipliers(node, 1));
  if (Multipliers(node)[0].shift > 0) return InvalidModel("the input's shift is positive");
  return CheckAttributeSize(node, kTable, 2 * SigmoidCurve::kSamples);
}

}  // namespace

constexpr Family kUnaryFamily{.attributes = kAttributes,
                              .aliasing = Aliasing::kInPlace,
                              .infer = InferSameShape,
                              .check = Check};

QuantizedUnary ReadQuantizedUnary(const NodeView& node) {
  const TensorView input = node.input(0);
  QuantizedUnary unary{.form = node.get(kForm),
                       .output_type = node.output(0).type,
                       .lowest_input = RangeOf(input.type).min,
                       .input_zero_point = input.zero_point(),
                       .table = node.get(kTable).data(),
                       .multipliers = {},
                       .codes = ReadOutputCodes(node)};
  const Multipliers multipliers(node);
  for (size_t i = 0; i < multipliers.size(); ++i) unary.multipliers[i] = multipliers[i];
  return unary;
}

}  // namespace octavo::ops
