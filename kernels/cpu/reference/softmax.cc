#include "runtime/ops/softmax.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/cpu/reference/dynamic.h"
#include "kernels/cpu/reference/map.h"
#include "kernels/cpu/reference/reference.h"
#include "runtime/strict_math.h"

namespace octavo::reference {
namespace {

template <typename Math>
struct FloatSoftmax {
  float beta;

  void operator()(Span<const float> row, float* result) const {
    const float peak = beta < 0 ? *std::min_element(row.begin(), row.end())
                                : *std::max_element(row.begin(), row.end());
    float sum = 0;
    for (size_t i = 0; i < row.size(); ++i) {
      result[i] = Math::Exp((row[i] - peak) * beta);
      sum += result[i];
    }
    for (size_t i = 0; i < row.size(); ++i) result[i] /= sum;
  }
};

// `exponentials` is indexed by a code's distance below the largest of its row.
template <typename Exponentials>
struct ByteSoftmax {
  Exponentials exponentials;

  template <typename In, typename Out>
  void operator()(Span<const In> row, Out* result) const {
    using Limits = std::numeric_limits<Out>;
    const int32_t peak = *std::max_element(row.begin(), row.end());
    int64_t sum = 0;
    for (const In code : row) sum += ops::SoftmaxSummand(exponentials[peak - code]);
    const Reciprocal reciprocal = ReciprocalOf(sum);
    for (const In code : row) {
      const int64_t share =
          ops::SoftmaxShare(exponentials[peak - code], reciprocal, 8 * sizeof(Out));
      *result++ = static_cast<Out>(std::min<int64_t>(Limits::min() + share, Limits::max()));
    }
  }
};

template <typename In>
bool BindBytes(PrepareContext& context) {
  const ByteSoftmax<const int32_t*> softmax{context.node().get(ops::kExponentials).data()};
  return VisitCodeType(context.node().output(0).type, [&](auto out_tag) {
    using Out = decltype(out_tag);
    return BindRows<In, Out>(context, softmax);
  });
}

struct ComputedExponentials {
  int32_t step;  // With kExponentIntegerBits.

  int32_t operator[](int32_t distance) const {
    return ExpOfNegative(SaturateToInt32(int64_t{-distance} * step), ops::kExponentIntegerBits);
  }
};

bool BindWide(PrepareContext& context) {
  const NodeView& node = context.node();
  const ops::WideSoftmax softmax{reinterpret_cast<const int16_t*>(node.get(ops::kTable).data()),
                                 ops::Multipliers(node)[0]};
  return BindRows<int16_t, int16_t>(context, [softmax](Span<const int16_t> row, int16_t* result) {
    const int32_t peak = *std::max_element(row.begin(), row.end());
    int64_t sum = 0;
    for (size_t i = 0; i < row.size(); ++i) {
      sum += result[i] = static_cast<int16_t>(softmax.Exponential(peak - row[i]));
    }
    const Reciprocal inverse = softmax.Invert(sum);
    for (int16_t& value : Span<int16_t>(result, row.size())) {
      value = static_cast<int16_t>(ops::WideSoftmax::Share(value, inverse));
    }
  });
}

template <typename Math>
void FloatLogSoftmax(Span<const float> row, float* result) {
  const float peak = *std::max_element(row.begin(), row.end());
  float sum = 0;
  for (const float value : row) sum += Math::Exp(value - peak);
  const float logarithm = Math::Log(sum);
  for (const float value : row) *result++ = value - peak - logarithm;
}

struct QuantizedLogSoftmax {
  Multiplier step;
  OutputCodes codes;

  template <typename Code>
  void operator()(Span<const Code> row, Code* result) const {
    constexpr int kFractionBits = 31 - ops::kExponentIntegerBits;
    // An output step is 1/16 in eight bits, and 1/2048 in sixteen.
    constexpr int kShift = kFractionBits - (sizeof(Code) == 1 ? 4 : 11);
    const int32_t peak = *std::max_element(row.begin(), row.end());
    const int64_t reach = ops::ExponentReach(step);
    int64_t sum = 0;
    for (const Code code : row) {
      if (peak - code > reach) continue;
      sum +=
          ops::SoftmaxSummand(ExpOfNegative(Rescale(code - peak, step), ops::kExponentIntegerBits));
    }
    const int64_t logarithm =
        NaturalLogarithm(sum) - NaturalLogarithm(ops::SoftmaxSummand(INT32_MAX));
    for (const Code code : row) {
      const int64_t value = RoundingShiftRight(Rescale(code - peak, step) - logarithm, kShift);
      *result++ = static_cast<Code>(peak - code > reach ? codes.range.min : codes.ToCode(value));
    }
  }
};

}  // namespace

bool PrepareDynamicSoftmax(PrepareContext& context) {
  const NodeView& node = context.node();
  const auto softmax = [range = Operand(node.input(1)),
                        factor = node.get(ops::kBeta) * node.input(0).quantization.scale()](
                           const Frame& frame, Span<const int8_t> row, int8_t* result) {
    const int32_t step =
        QuantizeValue(ReadRange(frame, range).scale * factor, 0x1p-26F, {0, {0, INT32_MAX}});
    ByteSoftmax<ComputedExponentials>{{step}}(row, result);
  };
  return BindRows<int8_t, int8_t>(context, softmax);
}

bool PrepareLogSoftmax(PrepareContext& context) {
  const NodeView& node = context.node();
  if (Is<DataType::kFloat32>(node.input(0).type)) {
    return BindRows<float, float>(
        context, node.get(kStrict) ? FloatLogSoftmax<StrictMath> : FloatLogSoftmax<LibraryMath>);
  }
  const QuantizedLogSoftmax function{ops::Multipliers(node)[0], ops::ReadOutputCodes(node)};
  return VisitCodeType(node.input(0).type, [&](auto code_tag) {
    using Code = decltype(code_tag);
    return BindRows<Code, Code>(context, function);
  });
}

bool PrepareSoftmax(PrepareContext& context) {
  const NodeView& node = context.node();
  const DataType type = node.input(0).type;
  if (Is<DataType::kFloat32>(type)) {
    const float beta = node.get(ops::kBeta);
    return node.get(kStrict) ? BindRows<float, float>(context, FloatSoftmax<StrictMath>{beta})
                             : BindRows<float, float>(context, FloatSoftmax<LibraryMath>{beta});
  }
  if (Is<DataType::kInt16>(type)) return BindWide(context);
  if (Is<DataType::kUInt8>(type)) return BindBytes<uint8_t>(context);
  return Is<DataType::kInt8>(type) && BindBytes<int8_t>(context);
}

}  // namespace octavo::reference
