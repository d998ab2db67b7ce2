// LSTM and GRU over a sequence, in one direction. docs/recurrent.md gives the formulas, and
// graph/recurrent/expand.cc spells them out as a graph.
//
//   inputs   a sequence [batch, steps, features], the first hidden value [batch, width] and the
//   first
//            cell [batch, cells]; then the parameters below
//   outputs  every step's hidden value, the last one, and the last cell
//
// They keep no state themselves: an `assign` or the caller carries the last two outputs over. A GRU
// is the same cell with a coupled input gate. Its update gate is the forget gate, its reset gate
// takes the output gate's place, and its state is the cell, so that it keeps 16 bits from step to
// step.

#pragma once

#include <array>
#include <cstdint>

#include "runtime/fixed_point.h"
#include "runtime/fixed_point16.h"
#include "runtime/ops/common.h"

namespace octavo::ops {

extern const Family kRecurrentFamily;

inline constexpr int kInputGate = 0, kForgetGate = 1, kCandidate = 2, kOutputGate = 3,
                     kGateCount = 4;

// Those that exist for each gate are followed by the other three. Without an input gate, that gate
// is 1 less the forget gate.
enum RecurrentInput : uint8_t {
  kSequence,
  kFirstHidden,  // Omitted for a GRU.
  kFirstCell,
  kInputWeights,                          // [cells, features]
  kRecurrentWeights = kInputWeights + 4,  // [cells, width]
  kPeepholes = kRecurrentWeights + 4,     // [cells], optional, and never for the candidate
  kNormWeights = kPeepholes + 4,          // [cells], optional
  kGateBiases = kNormWeights + 4,         // [cells], optional
  kProjection = kGateBiases + 4,          // [width, cells], optional
  kProjectionBias,
  kCandidateRecurrentBias,  // GRU: added to the candidate's recurrent product. Optional.
  kRecurrentInputCount,
};

enum RecurrentOutput : uint8_t { kHiddenSequence, kLastHidden, kLastCell };

inline constexpr Operator kLstm{
    "lstm",
    &kRecurrentFamily,
    {.output = OutputRange::kMeasured, .first_parameter = kInputWeights}};
inline constexpr Operator kGru{
    "gru", &kRecurrentFamily, {.output = OutputRange::kMeasured, .first_parameter = kInputWeights}};

// True exchanges the sequences' first two axes.
inline constexpr Attribute<bool> kTimeMajor{"time_major", AttributeRole::kOptional};
// True runs from the last step to the first. Each result stays at its own step's place.
inline constexpr Attribute<bool> kReverse{"reverse", AttributeRole::kOptional};
// GRU: true applies the reset gate after the recurrent product, as PyTorch and Keras do.
inline constexpr Attribute<bool> kResetAfter{"reset_after", AttributeRole::kOptional};
// The largest magnitudes of the cell and of the projection; 0 for none.
inline constexpr ListAttribute<float> kClips{"clips", AttributeRole::kOptional, 2};
// Quantized: the scale of each gate's sum, then that of an LSTM's value before any projection.
// Without layer normalization the first four are one power of two, of at least 2^-12.
inline constexpr ListAttribute<float> kInnerScales{"inner_scales", AttributeRole::kOptional, 5};
// The zero point and the bits, 8 or 16, of the value before the projection.
inline constexpr ListAttribute<int32_t> kHiddenCodes{"hidden_codes", AttributeRole::kOptional, 2};
// The integers of a QuantizedCell, in its order from `cell_bits` to `variance_floors`.
inline constexpr ListAttribute<int32_t> kCellConstants{"cell_constants", AttributeRole::kLowered,
                                                       8};

struct Recurrence {
  int32_t steps = 0;
  int32_t batch = 0;
  int32_t features = 0;
  int32_t cells = 0;
  int32_t width = 0;
  int32_t first_gate = kInputGate;  // kForgetGate if the input gate is coupled.
  bool gru = false;
  bool time_major = false;
  bool reverse = false;
  bool reset_after = false;
  bool peepholes = false;
  bool normalized = false;
  bool projected = false;

  constexpr int32_t gate_cells() const { return (kGateCount - first_gate) * cells; }
  // The row of the sequences that is computed `turn` steps in.
  constexpr int32_t Row(int32_t turn, int32_t item) const {
    const int32_t step = reverse ? steps - 1 - turn : turn;
    return time_major ? step * batch + item : item * steps + step;
  }

  // Indices into "multipliers": one for each row of the input weights, of the recurrent weights and
  // of the projection; then for each gate's peephole and normalization; then for the hidden value.
  constexpr int32_t InputMultiplier(int gate) const { return (gate - first_gate) * cells; }
  constexpr int32_t RecurrentMultiplier(int gate) const {
    return gate_cells() + InputMultiplier(gate);
  }
  constexpr int32_t ProjectionMultiplier() const { return 2 * gate_cells(); }
  constexpr int32_t PeepholeMultiplier(int gate) const {
    return ProjectionMultiplier() + (projected ? width : 0) + gate;
  }
  constexpr int32_t NormMultiplier(int gate) const { return PeepholeMultiplier(gate) + kGateCount; }
  constexpr int32_t HiddenMultiplier() const { return NormMultiplier(kGateCount); }
};

// For a node whose shapes have been inferred.
Recurrence ReadRecurrence(const NodeView& node);

// The elementwise steps of a quantized node. Gates are 16-bit words.
struct QuantizedCell {
  static constexpr int kGateBits = 3;  // The integer bits that the activations take.

  int32_t cell_bits;   // The cell's integer bits, from 0 to 6.
  int32_t gate_shift;  // From a gate's sum to kGateBits.
  int32_t cell_limit;
  int32_t output_limit;  // Of the stored code, whatever its zero point; 0 for none.
  int32_t variance_floors[kGateCount];
  Multiplier hidden;
  int32_t hidden_zero_point;  // Of the value before the projection.
  bool wide_hidden;
  OutputCodes output;

  // What a product with 16-bit data gives. One with 8-bit data is rounded by Rescale.
  static OCTAVO_SCALAR int32_t WideProduct(int64_t sum, Multiplier multiplier) {
    return q15::Saturate(RescaleWide(sum, multiplier));
  }

  OCTAVO_SCALAR int32_t Open(int32_t sum) const {
    return q15::Logistic(q15::ShiftLeft(sum, gate_shift), kGateBits);
  }
  OCTAVO_SCALAR int32_t Candidate(int32_t sum) const {
    return q15::Tanh(q15::ShiftLeft(sum, gate_shift), kGateBits);
  }
  OCTAVO_SCALAR int32_t NewCell(int32_t input, int32_t forget, int32_t candidate,
                                int32_t cell) const {
    return Clamp(q15::Saturate(q15::ShiftRight(forget * cell, 15) +
                               q15::ShiftRight(input * candidate, 15 + cell_bits)),
                 cell_limit == 0 ? INT16_MIN : -cell_limit,
                 cell_limit == 0 ? INT16_MAX : cell_limit);
  }
  OCTAVO_SCALAR int32_t Hidden(int32_t gate, int32_t cell) const {
    return Rescale(gate * q15::Tanh(cell, cell_bits), hidden);
  }
  // The code that the projection multiplies. TensorFlow Lite turns its zero point's sign here.
  OCTAVO_SCALAR int32_t ForProjection(int64_t value) const {
    return wide_hidden ? q15::Saturate(value)
                       : static_cast<int32_t>(
                             Clamp<int64_t>(value - hidden_zero_point, INT8_MIN, INT8_MAX));
  }
  OCTAVO_SCALAR int32_t Projected(int32_t value) const {
    return output_limit == 0 ? output.ToCode(value)
                             : Clamp(output.ToCode(value), -output_limit, output_limit);
  }

  // `bias` may be null.
  OCTAVO_SCALAR void Normalize(int gate, int16_t* sums, int32_t count, const int16_t* weights,
                               const int32_t* bias, Multiplier multiplier) const {
    int64_t total = 0;
    int64_t squares = 0;
    for (int32_t i = 0; i < count; ++i) {
      total += sums[i];
      squares += sums[i] * sums[i];
    }
    const int64_t mean = 1024 * total / count;
    const int64_t variance = (squares * ((1 << 20) / count) - mean * mean) / (1 << 20);
    const Multiplier inverse = InverseSquareRoot(variance < 1 ? variance_floors[gate] : variance);
    for (int32_t i = 0; i < count; ++i) {
      const int64_t scaled =
          int64_t{Rescale(static_cast<int32_t>(1024 * sums[i] - mean), inverse)} * weights[i] +
          (bias != nullptr ? bias[i] : 0);
      sums[i] = static_cast<int16_t>(
          q15::Saturate(RescaleLong(RoundingShiftRight(scaled, 10), multiplier)));
    }
  }
};

// For a quantized node that passed CheckNode.
QuantizedCell ReadQuantizedCell(const NodeView& node);

}  // namespace octavo::ops
