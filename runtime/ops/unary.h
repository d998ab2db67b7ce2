// Functions of one element. unary.inc lists them, and lowering turns each real function into its
// integer forms.

#pragma once

#include <cmath>
#include <cstdint>

#include "runtime/fixed_point.h"
#include "runtime/float32_steps.h"
#include "runtime/ops/common.h"
#include "runtime/strict_math.h"

namespace octavo::ops {

extern const Family kUnaryFamily;

struct UnaryOptions {
  OutputRange range = OutputRange::kMeasured;
  // The magnitudes past which the result moves by under half a step, at 8 bits and at 16.
  float flat_beyond[2] = {INFINITY, INFINITY};
  Traits traits = {};
  float32_steps::Function steps = float32_steps::Function::kNone;
};

struct UnaryOperator : Operator {
  using Function = float (*)(float x, float alpha);

  constexpr UnaryOperator(const char* stored_name, Function real_function, Function strict,
                          UnaryOptions options)
      : Operator{stored_name, &kUnaryFamily, {options.range}, options.traits},
        function(IsBuilt(DataType::kFloat32) ? real_function : nullptr),
        strict_function(IsBuilt(DataType::kFloat32) ? strict : nullptr),
        flat_beyond{options.flat_beyond[0], options.flat_beyond[1]},
        steps(options.steps) {
    traits.elementwise = traits.arithmetic = true;
  }

  Function function;
  Function strict_function;
  float flat_beyond[2];
  float32_steps::Function steps;
};

// The function that a node of any family computes in float32 steps, if there is one.
inline float32_steps::Function Float32StepsOf(const NodeView& node) {
  if (node.op().family != &kUnaryFamily || !node.get(kFloat32Steps))
    return float32_steps::Function::kNone;
  return static_cast<const UnaryOperator&>(node.op()).steps;
}

// The function's parameter, for those that have one. 0 when absent.
inline constexpr Attribute<float> kAlpha{"alpha", AttributeRole::kOptional};

#define OCTAVO_UNARY(name, constant, value, slope, ...)             \
  template <typename Math>                                          \
  float constant##Function(float x, [[maybe_unused]] float alpha) { \
    return value;                                                   \
  }                                                                 \
  inline constexpr UnaryOperator constant{                          \
      #name, constant##Function<LibraryMath>, constant##Function<StrictMath>, {__VA_ARGS__}};
#include "runtime/ops/unary.inc"
#undef OCTAVO_UNARY

// How a quantized node computes. Every form ends by clamping to "code_range".
enum class UnaryForm : uint8_t {
  kLookUp,         // "table" holds the result for each code of the input, from the lowest.
  kSlopes,         // "multipliers" holds the slopes below and above zero.
  kCurve,          // int16: "table" is for LookUpCurve.
  kLogisticCurve,  // int16: "table" is for SigmoidCurve, and "multipliers" holds its input's
                   // factor.
  kTanhCurve,      // Likewise.
};
inline constexpr Attribute<UnaryForm> kForm{"form", AttributeRole::kLowered};

// The int16 logistic and tanh, which share samples of 65536 / (1 + e^(-i / 24)).
struct SigmoidCurve {
  static constexpr size_t kSamples = 256;

  const uint16_t* samples;
  Multiplier input;  // Here the plain factor fraction * 2^shift, with a shift of at most 0.
  bool tanh;

  OCTAVO_SCALAR int32_t operator()(int32_t x) const {
    const int64_t half = (int64_t{1} << -input.shift) >> 1;
    const int64_t u = (int64_t{x} * input.fraction + half) >> -input.shift;
    const int64_t magnitude = u < 0 ? -u : u;
    const int bits = tanh ? 8 : 9;
    const int64_t i = magnitude >> bits;
    int32_t v = tanh ? 65535 << 8 : 32767 << 10;
    if (i < 255) {
      const auto rest = static_cast<int32_t>(magnitude - (i << bits));
      v = (samples[i] << bits) + rest * (samples[i + 1] - samples[i]);
    }
    if (tanh) return (u < 0 ? -1 : 1) * ((v - (1 << 23) + 128) >> 8);
    return u < 0 ? 32768 - ((v + 512) >> 10) : (v + 512) >> 10;
  }
};

// A quantized node in any of its forms.
struct QuantizedUnary {
  UnaryForm form;
  DataType output_type;
  int32_t lowest_input;
  int32_t input_zero_point;
  const std::byte* table;
  Multiplier multipliers[2];
  OutputCodes codes;

  OCTAVO_SCALAR int32_t operator()(int32_t code) const {
    return Clamp(Unclamped(code), codes.range.min, codes.range.max);
  }

 private:
  template <typename T>
  OCTAVO_SCALAR const T* Entries() const {
    return reinterpret_cast<const T*>(table);
  }

  OCTAVO_SCALAR int32_t Unclamped(int32_t code) const {
    if (form == UnaryForm::kLookUp) {
      const int32_t i = code - lowest_input;
      if (output_type == DataType::kInt16) return Entries<int16_t>()[i];
      return output_type == DataType::kInt8 ? Entries<int8_t>()[i] : Entries<uint8_t>()[i];
    }
    if (form == UnaryForm::kCurve) return LookUpCurve(Entries<int16_t>(), code);
    const int32_t x = code - input_zero_point;
    if (form == UnaryForm::kSlopes) return codes.ToCode(Rescale(x, multipliers[x < 0 ? 0 : 1]));
    return SigmoidCurve{Entries<uint16_t>(), multipliers[0], form == UnaryForm::kTanhCurve}(x);
  }
};

// For a quantized node that passed CheckNode.
QuantizedUnary ReadQuantizedUnary(const NodeView& node);

}  // namespace octavo::ops
