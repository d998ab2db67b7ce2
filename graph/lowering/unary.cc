// The integer forms of unary functions: TensorFlow Lite's where it has one, and else a table.

#include "runtime/ops/unary.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "graph/lowering/families.h"
#include "runtime/ops/round_once.h"
#include "runtime/ops/softmax.h"
#include "support/error.h"

namespace octavo::lowering {
namespace {

using ops::UnaryForm;

// What the forms are built from.
struct Function {
  explicit Function(const NodeView& node)
      : op(static_cast<const ops::UnaryOperator*>(&node.op())),
        input(node.input(0)),
        output(node.output(0)),
        input_scale(ScaleOf(input)),
        output_scale(ScaleOf(output)),
        alpha(node.get(ops::kAlpha)),
        codes{output.zero_point(), RangeOf(output.type)} {}

  // The output code for an input code, rounded as TensorFlow Lite's tables are.
  int32_t operator()(int32_t code) const {
    const float real = op->function(DequantizeValue(code, input_scale, input.zero_point()), alpha);
    // Below zero, roots are not real; those codes take the value at zero.
    if (std::isnan(real) && code < input.zero_point()) return (*this)(input.zero_point());
    return QuantizeValue(real * (1 / output_scale), 1, codes);
  }

  const ops::UnaryOperator* op;
  TensorView input;
  TensorView output;
  float input_scale;
  float output_scale;
  float alpha;
  OutputCodes codes;
};

Attributes WithForm(UnaryForm form, Attributes attributes) {
  attributes.Set(ops::kForm, form);
  return attributes;
}

Attributes Table(const Function& function, const std::function<int32_t(int32_t)>& entry) {
  const CodeRange inputs = RangeOf(function.input.type);
  Bytes table;
  for (int32_t code = inputs.min; code <= inputs.max; ++code) {
    const int32_t value = entry(code);
    table.push_back(static_cast<std::byte>(value));
    if (function.output.type == DataType::kInt16)
      table.push_back(static_cast<std::byte>(value >> 8));
  }
  return WithForm(UnaryForm::kLookUp, {{ops::kTable, table}});
}

Attributes Slopes(const NodeView& node, const Function& function) {
  const std::array<double, 2> slopes = {
      function.input_scale * -function.op->function(-1, function.alpha) / function.output_scale,
      function.input_scale * function.op->function(1, function.alpha) / function.output_scale};
  if (function.input.type == DataType::kInt16) {
    return WithForm(UnaryForm::kSlopes, {{ops::kMultipliers, ToResultMultipliers(node, slopes)}});
  }
  return Table(function, [&](int32_t code) {
    const int32_t x = code - function.input.zero_point();
    return function.codes.ToCode(Rescale(x, ToMultiplier(slopes[x < 0 ? 0 : 1])));
  });
}

Attributes ByteRsqrt(const Function& function) {
  constexpr int kShift = 20;
  const Multiplier scale =
      ToMultiplier(1 / double{std::sqrt(function.input_scale) * function.output_scale});
  return Table(function, [&](int32_t code) {
    const int32_t x = code - function.input.zero_point();
    if (x <= 0) return function.codes.range.max;
    const Multiplier root = InverseSquareRoot(x);
    return function.codes.ToCode(Rescale(Rescale(1, {root.fraction, root.shift + kShift}),
                                         {scale.fraction, scale.shift - kShift}));
  });
}

// On 16-bit words: the input at the output's scale, times a gate from 0 to 1.
Attributes ByteHardSwish(const Function& function) {
  const float fine_scale = function.input_scale / 128;
  const Multiplier value = ToMultiplier(fine_scale / function.output_scale);
  const Multiplier gate = ToMultiplier(fine_scale / (3.0F / 32768));
  if (value.shift > 0) return Table(function, function);  // TensorFlow Lite refuses such scales.
  const auto saturate = [](int64_t v) { return std::clamp<int64_t>(v, INT16_MIN, INT16_MAX); };
  const auto multiply = [&](int64_t v, Multiplier by) {
    return saturate((v * ShortenFraction(by.fraction) + 16384) >> 15);
  };
  return Table(function, [&](int32_t code) {
    const int64_t x = int64_t{128} * (code - function.input.zero_point());
    const int64_t opening = gate.shift > 0
                                ? saturate(2 * multiply(saturate(x << (gate.shift - 1)), gate))
                                : RoundingShiftRight(multiply(x, gate), -gate.shift);
    const int64_t product = ((opening + 32768) >> 1) * multiply(x, value) / 32768;
    return function.codes.ToCode(RoundingShiftRight(product, -value.shift));
  });
}

Attributes Sigmoid(const Function& function) {
  const auto logistic = [](double i) { return 65536 / (1 + std::exp(-i / 24)); };
  std::array<uint16_t, ops::SigmoidCurve::kSamples> samples{};
  samples.back() = UINT16_MAX;
  for (int i = 0; i + 1 < std::ssize(samples); ++i) {
    const double sag = logistic(i + 0.5) - (logistic(i) + logistic(i + 1)) / 2;
    samples[i] = static_cast<uint16_t>(std::lround(logistic(i) + sag / 2));
  }
  double factor = 12288.0 * function.input_scale;
  int32_t shift = 0;
  for (; factor <= 16383.5 && shift > Multiplier::kMinShift; --shift) factor *= 2;
  return WithForm(function.op == &ops::kTanh ? UnaryForm::kTanhCurve : UnaryForm::kLogisticCurve,
                  {{ops::kTable, AsBytes<uint16_t>(samples)},
                   {ops::kMultipliers, Ints{static_cast<int32_t>(std::min(factor, 1e9)), shift}}});
}

Attributes Curve(const Function& function) {
  const ops::UnaryOperator* op = function.op;
  const float low = DequantizeValue(INT16_MIN, function.input_scale, function.input.zero_point());
  const float high = DequantizeValue(INT16_MAX, function.input_scale, function.input.zero_point());
  const bool symmetric = function.output.type == DataType::kInt16 && function.codes.zero_point == 0;
  if (symmetric && (op == &ops::kExp || op == &ops::kLog || op == &ops::kRsqrt)) {
    const float top = 32767 * function.output_scale;
    const float bottom = -32768 * function.output_scale;
    const auto real = [&](float x) {
      if (x > 0 || op == &ops::kExp) return op->function(x, 0);
      return op == &ops::kLog ? bottom : top;
    };
    const auto curve = SampleCurve<float>(real, low, high, 65536 / (top - bottom));
    return WithForm(UnaryForm::kCurve, {{ops::kTable, AsBytes<int16_t>(curve)}});
  }
  const auto real = [&](double code) {
    const auto x = static_cast<float>((code - function.input.zero_point()) * function.input_scale);
    return double{op->function(x, function.alpha)} / function.output_scale +
           function.codes.zero_point;
  };
  const auto curve = SampleCurve<double>(real, INT16_MIN, INT16_MAX + 1, 1);
  // Steps, poles and sharp corners need the whole table, at 128 times the size.
  constexpr int32_t kLargestError = 32;
  for (int32_t code = INT16_MIN; code <= INT16_MAX; ++code) {
    const int32_t found =
        Clamp(LookUpCurve(curve.data(), code), function.codes.range.min, function.codes.range.max);
    if (std::abs(found - function(code)) > (symmetric ? kLargestError : 1)) {
      return Table(function, function);
    }
  }
  return WithForm(UnaryForm::kCurve, {{ops::kTable, AsBytes<int16_t>(curve)}});
}

// What DequantizeLinear, the function and QuantizeLinear give in ONNX.
Attributes RealResults(const Function& function) {
  return Table(function, [&](int32_t code) {
    const float x = DequantizeValue(code, function.input_scale, function.input.zero_point());
    return QuantizeValue(function.op->function(x, function.alpha), function.output_scale,
                         function.codes, Ties::kToEven);
  });
}

Attributes ChooseForm(const NodeView& node) {
  const Function function(node);
  const ops::UnaryOperator* op = function.op;
  const bool bytes = function.input.type != DataType::kInt16;
  // Slopes round once too, and save a table of 128 KiB.
  const bool sloped = op->traits.commutes_with_scale && !bytes && function.input.zero_point() == 0;
  if (node.get(ops::kRoundOnce) && !sloped) return RealResults(function);
  if (op->traits.commutes_with_scale) return Slopes(node, function);
  if (bytes) {
    if (op == &ops::kRsqrt) return ByteRsqrt(function);
    return op == &ops::kHardSwish ? ByteHardSwish(function) : Table(function, function);
  }
  const bool unit_output = function.output.type == DataType::kInt16 &&
                           function.codes.zero_point == 0 &&
                           std::abs(function.output_scale * 32768 - 1) < 1e-3F;
  return unit_output && (op == &ops::kLogistic || op == &ops::kTanh) ? Sigmoid(function)
                                                                     : Curve(function);
}

}  // namespace

Attributes LowerUnary(const NodeView& node) {
  ThrowIfFailed(ops::CheckFloatOrQuantized(node.input(0), node.output(0)));  // Bounds the table.
  Attributes lowered = ChooseForm(node);
  lowered.Set(ops::kCodeRange, ToCodeRange(node));
  return lowered;
}

}  // namespace octavo::lowering
