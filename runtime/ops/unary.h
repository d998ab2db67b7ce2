// Functions of one element. A member of the family is a name and a real function; lowering turns
// that function into its integer forms.

#pragma once

#include <cmath>
#include <cstdint>

#include "runtime/fixed_point.h"
#include "runtime/ops/common.h"

namespace octavo::ops {

extern const Family kUnaryFamily;

struct UnaryOperator : Operator {
  using Function = float (*)(float x, float alpha);

  constexpr UnaryOperator(const char* stored_name, Function real_function,
                          OutputRange range = OutputRange::kMeasured)
      : Operator{stored_name, &kUnaryFamily, {range}},
        function(IsBuilt(DataType::kFloat32) ? real_function : nullptr) {}

  Function function;
};

// The function's parameter, for those that have one. 0 when absent.
inline constexpr AttributeSpec kAlpha{"alpha", AttributeType::kFloats, 1, AttributeRole::kOptional};

// clang-format off
inline constexpr UnaryOperator
    kAbs{"abs", [](float x, float) { return std::abs(x); }},
    kCeil{"ceil", [](float x, float) { return std::ceil(x); }},
    kClip{"clip", [](float x, float) { return x; }},  // With "clamp": ReLU, ReLU6 and the like.
    kCos{"cos", [](float x, float) { return std::cos(x); }},
    kElu{"elu", [](float x, float alpha) { return x < 0 ? alpha * std::expm1(x) : x; }},
    kErf{"erf", [](float x, float) { return std::erf(x); }},
    kExp{"exp", [](float x, float) { return std::exp(x); }},
    kFloor{"floor", [](float x, float) { return std::floor(x); }},
    kGelu{"gelu", [](float x, float) { return 0.5F * x * std::erfc(x * -0.70710678F); }},
    kGeluTanh{"gelu_tanh", [](float x, float) {
      return 0.5F * x * (1 + std::tanh(0.79788456F * (x + 0.044715F * x * x * x))); }},
    kHardSigmoid{"hard_sigmoid", [](float x, float alpha) {
      return Clamp(alpha * x + 0.5F, 0.0F, 1.0F); }},
    kHardSwish{"hard_swish", [](float x, float) { return x * Clamp(x + 3, 0.0F, 6.0F) / 6; }},
    kLeakyRelu{"leaky_relu", [](float x, float alpha) { return x < 0 ? alpha * x : x; }},
    kLog{"log", [](float x, float) { return std::log(x); }},
    kLogistic{"logistic", [](float x, float) { return 1 / (1 + std::exp(-x)); },
              OutputRange::kUnit},
    kNeg{"neg", [](float x, float) { return -x; }},
    kReciprocal{"reciprocal", [](float x, float) { return 1 / x; }},
    kRound{"round", [](float x, float) { return std::nearbyint(x); }},  // Halves go to even.
    kRsqrt{"rsqrt", [](float x, float) { return 1 / std::sqrt(x); }},
    kSign{"sign", [](float x, float) { return x > 0 ? 1 : (x < 0 ? -1 : x); }},
    kSilu{"silu", [](float x, float) { return x / (1 + std::exp(-x)); }},
    kSin{"sin", [](float x, float) { return std::sin(x); }},
    kSoftplus{"softplus", [](float x, float) { return x > 20 ? x : std::log1p(std::exp(x)); }},
    kSqrt{"sqrt", [](float x, float) { return std::sqrt(x); }},
    kSquare{"square", [](float x, float) { return x * x; }},
    kTanh{"tanh", [](float x, float) { return std::tanh(x); }, OutputRange::kSignedUnit};
// clang-format on

// How a quantized node computes. Every form ends by clamping to "code_range".
enum class UnaryForm : uint8_t {
  kLookUp,         // "table" holds the result for each code of the input, from the lowest.
  kSlopes,         // "multipliers" holds the slopes below and above zero.
  kCurve,          // int16: "table" is for LookUpCurve.
  kLogisticCurve,  // int16: "table" is for SigmoidCurve, and "multipliers" holds its input's
                   // factor.
  kTanhCurve,      // Likewise.
};
inline constexpr AttributeSpec kForm{"form", AttributeType::kInts, 1, AttributeRole::kLowered};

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
