#include <limits>

#include "kernels/cpu/small/elementwise.h"
#include "runtime/ops/conversion.h"

namespace octavo::small {
namespace {

template <typename In, typename Out>
[[gnu::noinline, gnu::flatten]] void Map(const UnaryCall& call, const CallMemory& memory) {
  const In* from = memory.Read<In>(call.input);
  Out* to = memory.Write<Out>(call.output);
  const std::byte* table = memory.Read(call.table);
  const int32_t input_zero_point = call.input_zero_point;
  if (call.form == ops::UnaryForm::kLookUp) {
    ForLanes(call.elements, [=](auto lanes, int32_t i) {
      const auto index = lanes.Load(from + i) - std::numeric_limits<In>::min();
      lanes.Store(to + i, lanes.LookUp(reinterpret_cast<const Out*>(table), index));
    });
  } else if (call.form == ops::UnaryForm::kSlopes) {
    const Multiplier below = call.multipliers[0];
    const Multiplier above = call.multipliers[1];
    const int32_t zero_point = call.limits.zero_point;
    ForLanes(call.elements, [=](auto lanes, int32_t i) {
      using Lanes = decltype(lanes);
      const auto x = Lanes::Load(from + i) - input_zero_point;
      const auto choose = [&](int32_t a, int32_t b) {
        return Lanes::Select(x >> 31, Lanes::Splat(a), Lanes::Splat(b));
      };
      const typename Lanes::Factor slope{choose(below.fraction, above.fraction),
                                         choose(below.shift, above.shift)};
      StoreCode<Lanes>(to + i, Lanes::Rescale(x, slope), zero_point);
    });
  } else if constexpr (sizeof(In) == 2) {
    if (call.form == ops::UnaryForm::kCurve) {
      ForLanes(call.elements, [=](auto lanes, int32_t i) {
        using Lanes = decltype(lanes);
        const auto* samples = reinterpret_cast<const int16_t*>(table);
        StoreCode<Lanes>(to + i, Interpolate<Lanes>(samples, Lanes::Load(from + i)), 0);
      });
    } else {
      const ops::SigmoidCurve curve{reinterpret_cast<const uint16_t*>(table), call.multipliers[0],
                                    call.form == ops::UnaryForm::kTanhCurve};
      for (int32_t i = 0; i < call.elements; ++i)
        StoreCode<OneLane>(to + i, curve(from[i] - input_zero_point), 0);
    }
  }
  call.limits.Apply(to, call.elements);
}

// QuantizeValue without 64-bit numbers, which would make a call to a library of each conversion.
template <typename Code>
void Quantize(const ConversionCall& call, const CallMemory& memory) {
  constexpr float kLimit = 1 << 17;  // Past every range, whatever the zero point.
  const float* from = memory.Read<float>(call.input);
  Code* to = memory.Write<Code>(call.output);
  const float scale = call.scale;
  const bool to_even = call.ties == Ties::kToEven;
  for (int32_t i = 0, end = call.elements; i < end; ++i) {
    const float steps = from[i] / scale;
    // Twice the steps, cut toward zero, is odd from a half on.
    const float doubled = steps > -kLimit ? 2 * (steps < kLimit ? steps : kLimit) : -2 * kLimit;
    const auto halves = static_cast<int32_t>(doubled);
    int32_t value = halves - halves / 2;
    if (to_even && halves % 2 != 0 && value % 2 != 0 && static_cast<float>(halves) == doubled)
      value = halves / 2;
    StoreCode<OneLane>(to + i, value, call.limits.zero_point);
  }
  call.limits.Apply(to, call.elements);
}

template <typename Code>
void Convert(const ConversionCall& call, const CallMemory& memory) {
  if (call.input_type == DataType::kFloat32) return Quantize<Code>(call, memory);
  const Code* from = memory.Read<Code>(call.input);
  float* to = memory.Write<float>(call.output);
  for (int32_t i = 0, end = call.elements; i < end; ++i)
    to[i] = static_cast<float>(from[i] - call.limits.zero_point) * call.scale;
}

}  // namespace

Mapping Mapping::Of(const NodeView& node) {
  const TensorView first = node.input(0);
  const TensorView result = node.output(0);
  const OutputCodes codes =
      result.is_quantized() ? ops::ReadOutputCodes(node) : OutputCodes{first.zero_point(), {}};
  return {Source::Of(first),     result.id,  result.elements(),
          CodeLimits::Of(codes), first.type, result.type};
}

bool UnaryCall::Describe(const NodeView& node, UnaryCall& call) {
  const TensorView first = node.input(0);
  if (!IsCodeType(first.type) || !IsCodeType(node.output(0).type)) return false;
  static_cast<Mapping&>(call) = Mapping::Of(node);
  call.table = Constant<std::byte>::At(node.get(ops::kTable).data());
  call.input_zero_point = first.zero_point();
  call.form = node.op().traits.converts ? ops::UnaryForm::kSlopes : node.get(ops::kForm);
  const ops::Multipliers multipliers(node);
  for (size_t i = 0; multipliers.size() > 0 && i < 2; ++i) {
    call.multipliers[i] = multipliers[i];
    if (multipliers[i].fraction < 0) return false;
  }
  return true;
}

void UnaryCall::RunInt8(const CallMemory& memory) const { Map<int8_t, int8_t>(*this, memory); }

void UnaryCall::Run(const CallMemory& memory) const {
  VisitCodeType(input_type, [&](auto in) {
    VisitCodeType(output_type, [&](auto out) { Map<decltype(in), decltype(out)>(*this, memory); });
  });
}

bool ConversionCall::Describe(const NodeView& node, ConversionCall& call) {
  const TensorView codes = &node.op() == &ops::kQuantize ? node.output(0) : node.input(0);
  if (!IsCodeType(codes.type) || codes.quantization.scales.size() != 1) return false;
  static_cast<Mapping&>(call) = Mapping::Of(node);
  call.scale = codes.quantization.scale();
  call.ties = node.get(ops::kTies);
  return true;
}

void ConversionCall::RunInt8(const CallMemory& memory) const { Convert<int8_t>(*this, memory); }

void ConversionCall::Run(const CallMemory& memory) const {
  VisitCodeType(input_type == DataType::kFloat32 ? output_type : input_type,
                [&](auto code) { Convert<decltype(code)>(*this, memory); });
}

}  // namespace octavo::small
