// Elementwise nodes on quantized tensors.

#include "kernels/cuda/translate_codes.h"

#include <algorithm>
#include <optional>
#include <vector>

namespace octavo::cuda::codes {
namespace {

bool FromStoredScales(const NodeView& node) {
  return node.input(0).is_quantized() && !node.input(0).quantization.per_block();
}
bool ToStoredScales(const NodeView& node) { return node.output(0).is_quantized(); }

// The least and the most that a code of the tensor can be above its zero point.
CodeRange ValuesOf(const TensorView& tensor) {
  const CodeRange range = RangeOf(tensor.type);
  return {range.min - tensor.zero_point(), range.max - tensor.zero_point()};
}

// Empty if the function has no tuned route, or some codes would take that beyond 32 bits.
std::optional<Binary::Rescales> FoldRescales(const ops::QuantizedBinary& function, CodeRange x,
                                             CodeRange y) {
  using Kind = ops::BinaryKind;
  const Kind kind = function.kind;
  if (kind == Kind::kMaximum || kind == Kind::kMinimum) return Binary::Rescales{};
  const auto fold = [](CodeRange values, const ops::OperandScaling& scaling) {
    return FoldedRescale::For(values.min, values.max, scaling.multiplier, scaling.headroom);
  };
  const auto left = kind == Kind::kMul ? FoldedRescale() : fold(x, function.left);
  if (!left) return std::nullopt;
  std::optional<FoldedRescale> right = FoldedRescale();
  std::optional<FoldedRescale> result;
  if (kind == Kind::kMul || kind == Kind::kPrelu) {
    const auto [low, high] = std::minmax({int64_t{x.min} * y.min, int64_t{x.min} * y.max,
                                          int64_t{x.max} * y.min, int64_t{x.max} * y.max});
    result = FoldedRescale::For(low, high, function.result);
  } else if (kind == Kind::kAdd || kind == Kind::kSub) {
    right = fold(y, function.right);
    if (!right) return std::nullopt;
    const int64_t sign = kind == Kind::kAdd ? 1 : -1;
    const auto [low, high] = std::minmax({sign * (*right)(y.min), sign * (*right)(y.max)});
    result = FoldedRescale::For((*left)(x.min) + low, (*left)(x.max) + high, function.result);
  }
  if (!result) return std::nullopt;
  return Binary::Rescales{*left, *right, *result};
}

void TranslateBinary(const NodeView& node, Assembler& to) {
  const TensorView output = node.output(0);
  bool groups_fit = true;
  const auto operand = [&](const TensorView& input) {
    const ops::Walk walk = ops::BroadcastWalk(input.shape, output.shape);
    groups_fit = groups_fit && (walk.depth() == 1 || walk.row_length() % kGroup == 0);
    return Binary::Operand{to[input], Offsets(walk), walk.row_step() == 0};
  };
  const Binary::Operand left = operand(node.input(0));
  const Binary::Operand right = operand(node.input(ops::kRight));
  const ops::QuantizedBinary function = ops::ReadQuantizedBinary(node);
  const auto folded =
      FoldRescales(function, ValuesOf(node.input(0)), ValuesOf(node.input(ops::kRight)));
  to.Add(Binary{{output.elements(), groups_fit && folded},
                left,
                right,
                to[output],
                function,
                folded.value_or(Binary::Rescales{})});
}

void TranslateUnary(const NodeView& node, Assembler& to) {
  const TensorView input = node.input(0);
  const TensorView output = node.output(0);
  ops::QuantizedUnary function = ops::ReadQuantizedUnary(node);
  function.table = to.Upload(node.get(ops::kTable));
  const bool wide = input.type == DataType::kInt16 && output.type == DataType::kInt16;
  if (!wide || function.form != ops::UnaryForm::kSlopes)
    return to.Add(Unary{{input.elements(), wide}, to[input], to[output], function});
  const auto below = FoldedRescale::For(ValuesOf(input).min, 0, function.multipliers[0]);
  const auto above = FoldedRescale::For(0, ValuesOf(input).max, function.multipliers[1]);
  to.Add(Unary{{input.elements(), below && above},
               to[input],
               to[output],
               function,
               {below.value_or(FoldedRescale()), above.value_or(FoldedRescale())}});
}

void TranslateRequantize(const NodeView& node, Assembler& to) {
  const TensorView input = node.input(0);
  const TensorView output = node.output(0);
  const Multiplier multiplier = ops::Multipliers(node)[0];
  std::optional<FoldedRescale> folded;
  if (IsCodeType(input.type) && IsCodeType(output.type))
    folded = FoldedRescale::For(ValuesOf(input).min, ValuesOf(input).max, multiplier);
  to.Add(Requantize{{input.elements(), folded.has_value()},
                    to[input],
                    to[output],
                    input.zero_point(),
                    multiplier,
                    folded.value_or(FoldedRescale()),
                    ops::ReadOutputCodes(node)});
}

void TranslateQuantize(const NodeView& node, Assembler& to) {
  const TensorView output = node.output(0);
  to.Add(Quantize{{output.elements(), IsCodeType(output.type)},
                  As<float>(to[node.input(0)]),
                  to[output],
                  output.quantization.scale(),
                  ops::ReadOutputCodes(node),
                  node.get(ops::kTies)});
}

void TranslateDequantize(const NodeView& node, Assembler& to) {
  const TensorView input = node.input(0);
  const QuantizationView& stored = input.quantization;
  const int32_t run_length = stored.per_channel() ? ops::StrideOf(input.shape, stored.axis) : 1;
  const bool groups_fit = !stored.per_channel() || run_length % Dequantize::kSize == 0;
  to.Add(Dequantize{{input.elements(), IsCodeType(input.type) && groups_fit},
                    to[input],
                    As<float>(to[node.output(0)]),
                    to.Upload(stored.scales),
                    to.Upload(stored.zero_points),
                    stored.zero_points.size() > 1,
                    static_cast<int32_t>(stored.scales.size()),
                    run_length});
}

void TranslateFakeQuant(const NodeView& node, Assembler& to) {
  const TensorView input = node.input(0);
  const float* values = As<float>(to[input]);
  const float* range = to.Upload(node.get(ops::kRange));
  if (!node.has(ops::kRange) && !node.input(ops::kRangeMin).present()) {
    auto* measured = static_cast<float*>(to.Scratch(2 * sizeof(float)));
    to.Add(MeasureRange{values, input.elements(), node.get(ops::kNarrow), measured});
    range = measured;
  }
  const ops::AxisSplit channels = ops::ReadFakeQuantChannels(node);
  to.Add(FakeQuant{input.elements(), values, As<float>(to[node.output(0)]),
                   range != nullptr ? range : As<float>(to[node.input(ops::kRangeMin)]),
                   range != nullptr ? range + 1 : As<float>(to[node.input(ops::kRangeMax)]),
                   channels.extent, channels.inner, ops::ReadFakeQuantSteps(node), to.fault()});
}

constexpr Translator kElementwiseTranslators[] = {
    {&ops::kBinaryFamily, OnCodes, TranslateBinary},
    {&ops::kUnaryFamily, OnCodes, TranslateUnary},
    {&ops::kRequantizeFamily, Always, TranslateRequantize},
    {&ops::kQuantizeFamily, ToStoredScales, TranslateQuantize},
    {&ops::kDequantizeFamily, FromStoredScales, TranslateDequantize},
    {&ops::kFakeQuantFamily, Always, TranslateFakeQuant,
     "a range must be finite, with min <= 0 <= max and min < max"},
};

}  // namespace

std::span<const Translator> ElementwiseTranslators() { return kElementwiseTranslators; }

}  // namespace octavo::cuda::codes
