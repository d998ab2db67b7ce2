// The arithmetic of a recurrent step, apart from the loops that walk it: one for float and one for
// integers. Tuned kernels use these for the steps that they have no vectors for.

#pragma once

#include <algorithm>
#include <cmath>

#include "runtime/backend.h"
#include "runtime/ops/recurrent.h"
#include "runtime/strict_math.h"

namespace octavo::reference {

struct RecurrentOperands {
  explicit RecurrentOperands(const NodeView& node)
      : shape(ops::ReadRecurrence(node)),
        input_zero_point(node.input(0).zero_point()),
        hidden_zero_point(node.output(0).zero_point()),
        outputs{node.output(0), node.output(ops::kLastHidden), node.output(ops::kLastCell)} {
    for (int i = 0; i < node.input_count(); ++i) inputs[i] = node.input(i);
  }

  // The last two outputs hold the state while the steps run.
  template <typename Cell>
  void Begin(const Frame& frame, const Cell& cell) const {
    auto* hidden = frame.Write<typename Cell::Data>(outputs[ops::kLastHidden]);
    auto* state = frame.Write<typename Cell::Word>(outputs[ops::kLastCell]);
    std::copy_n(frame.Read<typename Cell::Word>(inputs[ops::kFirstCell]), shape.batch * shape.cells,
                state);
    const auto* first = frame.Read<typename Cell::Data>(inputs[ops::kFirstHidden]);
    for (int32_t i = 0; i < shape.batch * shape.width; ++i)
      hidden[i] = shape.gru ? cell.FromState(state[i]) : first[i];
  }

  ops::Recurrence shape;
  int32_t input_zero_point;
  int32_t hidden_zero_point;
  Operand outputs[3];
  Operand inputs[ops::kRecurrentInputCount];
};

struct FloatCell {
  using Data = float;
  using Word = float;
  using Sum = float;
  using Bias = float;
  static constexpr float kOne = 1;
  static constexpr float kNormEpsilon = 1e-8F;

  explicit FloatCell(const NodeView& node) {
    const auto clips = node.get(ops::kClips);
    if (!clips.empty() && clips[0] > 0) cell_clip = clips[0];
    if (!clips.empty() && clips[1] > 0) projection_clip = clips[1];
  }

  template <typename In>
  static float Scale(float sum, int32_t /*multiplier*/) {
    return sum;
  }
  static float Add(float a, float b) { return a + b; }
  static float Gated(float gate, float value) { return gate * value; }
  static float Reset(float gate, float hidden) { return gate * hidden; }
  static float Open(float sum) { return 1 / (1 + std::exp(-sum)); }
  static float Candidate(float sum) { return std::tanh(sum); }
  float NewCell(float input, float forget, float candidate, float cell) const {
    return Clamp(forget * cell + input * candidate, -cell_clip, cell_clip);
  }
  static float Hidden(float gate, float cell) { return gate * std::tanh(cell); }
  static float FromState(float state) { return state; }
  static float ToCode(float value) { return value; }
  static float ForProjection(float value) { return value; }
  static float ProjectionZero() { return 0; }
  float Project(float sum, int32_t /*multiplier*/) const {
    return Clamp(sum, -projection_clip, projection_clip);
  }

  // Adds the gate's peephole, and normalizes it.
  static void Adjust(const Frame& frame, const RecurrentOperands& operands, int gate,
                     const float* state, float* sums) {
    const int32_t count = operands.shape.cells;
    const float* peephole = frame.Read<float>(operands.inputs[ops::kPeepholes + gate]);
    for (int32_t i = 0; peephole != nullptr && i < count; ++i) sums[i] += peephole[i] * state[i];
    if (!operands.shape.normalized) return;
    float mean = 0;
    float variance = 0;
    for (int32_t i = 0; i < count; ++i) mean += sums[i];
    mean /= static_cast<float>(count);
    for (int32_t i = 0; i < count; ++i) variance += (sums[i] - mean) * (sums[i] - mean);
    const float inverse = 1 / std::sqrt(variance / static_cast<float>(count) + kNormEpsilon);
    const float* weights = frame.Read<float>(operands.inputs[ops::kNormWeights + gate]);
    const float* bias = frame.Read<float>(operands.inputs[ops::kGateBiases + gate]);
    for (int32_t i = 0; i < count; ++i)
      sums[i] = (sums[i] - mean) * inverse * weights[i] + (bias != nullptr ? bias[i] : 0);
  }

  float cell_clip = INFINITY;
  float projection_clip = INFINITY;
};

struct StrictFloatCell : FloatCell {
  using FloatCell::FloatCell;

  static float Open(float sum) { return 1 / (1 + StrictMath::Exp(-sum)); }
  static float Candidate(float sum) { return StrictMath::Tanh(sum); }
  static float Hidden(float gate, float cell) { return gate * StrictMath::Tanh(cell); }
};

template <typename Code>
struct IntegerCell : ops::QuantizedCell {
  using Data = Code;
  using Word = int16_t;
  using Sum = int64_t;
  using Bias = int32_t;
  static constexpr int32_t kOne = q15::kOne;

  explicit IntegerCell(const NodeView& node)
      : QuantizedCell(ops::ReadQuantizedCell(node)), multipliers(node) {}

  template <typename In>
  int32_t Scale(int64_t sum, int32_t multiplier) const {
    return sizeof(In) == 1 ? RescaleLong(sum, multipliers[multiplier])
                           : WideProduct(sum, multipliers[multiplier]);
  }
  static Word Add(int64_t from_input, int64_t from_hidden) {
    return static_cast<Word>(q15::Saturate(q15::Saturate(from_input) + from_hidden));
  }
  static int32_t Gated(int32_t gate, int32_t value) {
    return q15::Multiply(gate, q15::Saturate(value));
  }
  Code Reset(int32_t gate, int32_t code) const {
    return ToCode(q15::Multiply(gate, code - output.zero_point));
  }
  Code FromState(int32_t state) const { return ToCode(Rescale(state, hidden)); }
  Code ToCode(int32_t value) const { return static_cast<Code>(output.ToCode(value)); }
  int64_t ProjectionZero() const { return wide_hidden ? 0 : -hidden_zero_point; }
  Code Project(int64_t sum, int32_t multiplier) const {
    return static_cast<Code>(
        Projected(wide_hidden ? Scale<int16_t>(sum, multiplier) : Scale<int8_t>(sum, multiplier)));
  }

  void Adjust(const Frame& frame, const RecurrentOperands& operands, int gate, const Word* state,
              Word* sums) const {
    const ops::Recurrence& shape = operands.shape;
    const Word* peephole = frame.Read<Word>(operands.inputs[ops::kPeepholes + gate]);
    for (int32_t i = 0; peephole != nullptr && i < shape.cells; ++i) {
      sums[i] = Add(sums[i],
                    Rescale(peephole[i] * state[i], multipliers[shape.PeepholeMultiplier(gate)]));
    }
    if (!shape.normalized) return;
    Normalize(gate, sums, shape.cells, frame.Read<Word>(operands.inputs[ops::kNormWeights + gate]),
              frame.Read<int32_t>(operands.inputs[ops::kGateBiases + gate]),
              multipliers[shape.NormMultiplier(gate)]);
  }

  ops::Multipliers multipliers;
};

}  // namespace octavo::reference
