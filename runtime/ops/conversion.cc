#include "runtime/ops/conversion.h"

#include <array>

#include "runtime/ops/common.h"
#include "runtime/ops/round_once.h"

namespace octavo::ops {
namespace {

constexpr AttributeSpec kQuantizeAttributes[] = {kTies};
constexpr AttributeSpec kRequantizeAttributes[] = {kClamp, kCodeRange, kMultipliers, kRoundOnce};

Status CheckQuantize(const NodeView& node) {
  OCTAVO_TRY(CheckType("input", node.input(0), DataType::kFloat32));
  OCTAVO_TRY(CheckAttributeRange(node, kTies, 0, static_cast<int>(Ties::kToEven)));
  if (kBuildsFineScales && node.output(0).quantization.per_row()) return {};
  return CheckQuantized("output", node.output(0));
}

Status CheckCodesOrSums(const char* role, const TensorView& tensor) {
  if (tensor.type == DataType::kInt32 && tensor.quantization.scales.size() == 1) return {};
  return CheckQuantized(role, tensor);
}

Status CheckRequantize(const NodeView& node) {
  OCTAVO_TRY(CheckCodesOrSums("input", node.input(0)));
  OCTAVO_TRY(CheckCodesOrSums("output", node.output(0)));
  OCTAVO_TRY(CheckActivation(node));
  return CheckMultipliers(node, 1);
}

Status CheckDequantize(const NodeView& node) {
  const TensorView input = node.input(0);
  if (input.type != DataType::kFloat16 &&
      (!input.is_quantized() || input.type == DataType::kInt64)) {
    return Unsupported("input is {} with {} scales, expected quantized integers of up to 32 bits",
                       input.type, input.quantization.scales.size());
  }
  return CheckType("output", node.output(0), DataType::kFloat32);
}

Status CheckCast(const NodeView& node) { return CheckComputable("input", node.input(0)); }

}  // namespace

constexpr Family kCastFamily{.infer = InferSameShape, .check = CheckCast};

constexpr Family kQuantizeFamily{.attributes = kQuantizeAttributes,
                                 .output_scales = Granularity::kRow,
                                 .infer = InferSameShape,
                                 .check = CheckQuantize};

constexpr Family kRequantizeFamily{.attributes = kRequantizeAttributes,
                                   .aliasing = Aliasing::kInPlace,
                                   .infer = InferSameShape,
                                   .check = CheckRequantize};

constexpr Family kDequantizeFamily{
    .input_scales = Granularity::kBlock, .infer = InferSameShape, .check = CheckDequantize};

}  // namespace octavo::ops
