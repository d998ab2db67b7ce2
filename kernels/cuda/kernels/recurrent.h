// A quantized LSTM or GRU. One block takes one sequence through all of its steps, so a barrier is
// all that lies between them. Each warp takes whole rows of a matrix, and each thread whole cells.

#pragma once

#include "kernels/cuda/commands/rows.h"
#include "kernels/cuda/kernels/common.h"

namespace octavo::cuda {

class Sequence {
 public:
  OCTAVO_DEVICE explicit Sequence(const Recurrent& kernel)
      : kernel_(kernel),
        shape_(kernel.shape),
        cell_(kernel.cell),
        hidden_(BlockIndex() * shape_.width),
        state_(kernel.state + BlockIndex() * shape_.cells),
        sums_(kernel.sums + int64_t{BlockIndex()} * ops::kGateCount * shape_.cells) {}

  OCTAVO_DEVICE void Run() const {
    ForEach(shape_.width, [&](int32_t i) {
      const int32_t first =
          Load(kernel_.inputs[shape_.gru ? ops::kFirstCell : ops::kFirstHidden], hidden_ + i);
      Store(kernel_.hidden, hidden_ + i,
            shape_.gru ? cell_.output.ToCode(Rescale(first, cell_.hidden)) : first);
    });
    ForEach(shape_.cells, [&](int32_t i) {
      state_[i] = static_cast<int16_t>(
          Load(kernel_.inputs[ops::kFirstCell], BlockIndex() * shape_.cells + i));
    });
    for (int32_t turn = 0; turn < shape_.steps; ++turn) {
      const int32_t row = shape_.Row(turn, BlockIndex());
      shape_.gru ? GruStep(row * shape_.features) : LstmStep(row * shape_.features);
      ForEach(shape_.width, [&](int32_t i) {
        Store(kernel_.sequence, row * shape_.width + i, Load(kernel_.hidden, hidden_ + i));
      });
    }
  }

 private:
  // Both end with a barrier, so that what they write may be read next.
  template <typename Visit>
  static OCTAVO_DEVICE void ForEach(int32_t count, const Visit& visit) {
    for (int32_t i = ThreadIndex(); i < count; i += kBlockThreads) visit(i);
    SyncBlock();
  }
  template <typename Visit>
  static OCTAVO_DEVICE void ForEachRow(int32_t count, const Visit& visit) {
    for (int32_t i = ThreadIndex() / kWarp; i < count; i += kBlockThreads / kWarp) visit(i);
    SyncBlock();
  }
  static OCTAVO_DEVICE bool IsFirstLane() { return ThreadIndex() % kWarp == 0; }

  OCTAVO_DEVICE int16_t* Gate(int gate) const { return sums_ + gate * shape_.cells; }
  OCTAVO_DEVICE void SetHidden(int32_t i, int32_t value) const {
    Store(kernel_.hidden, hidden_ + i, cell_.output.ToCode(value));
  }
  static OCTAVO_DEVICE int16_t Add(int64_t a, int64_t b) {
    return static_cast<int16_t>(q15::Saturate(q15::Saturate(a) + b));
  }

  struct Vector {
    Elements data;
    int32_t first;
    int32_t length;
    int32_t zero_point;
    bool wide;
  };

  // A row of input `matrix` times the vector, plus any bias in input `bias`, and rescaled.
  OCTAVO_DEVICE int32_t Product(int matrix, int32_t row, const Vector& vector, int bias,
                                int32_t first_multiplier) const {
    int64_t sum = 0;
    for (int32_t i = ThreadIndex() % kWarp; i < vector.length; i += kWarp) {
      sum += (Load(vector.data, vector.first + i) - vector.zero_point) *
             Load(kernel_.inputs[matrix], row * vector.length + i);
    }
    sum = SumOverLanes(sum);
    if (bias >= 0 && kernel_.inputs[bias].data != nullptr) sum += Load(kernel_.inputs[bias], row);
    const Multiplier multiplier = kernel_.multipliers[first_multiplier + row];
    return vector.wide ? ops::QuantizedCell::WideProduct(sum, multiplier)
                       : RescaleLong(sum, multiplier);
  }

  OCTAVO_DEVICE void SumGate(int gate, int32_t input) const {
    const bool wide = kernel_.hidden.type == DataType::kInt16;
    const Vector features{kernel_.inputs[ops::kSequence], input, shape_.features,
                          kernel_.input_zero_point, wide};
    const Vector hidden{kernel_.hidden, hidden_, shape_.width, cell_.output.zero_point, wide};
    const bool candidate = gate == ops::kCandidate;
    ForEachRow(shape_.cells, [&](int32_t i) {
      const int32_t from_input =
          Product(ops::kInputWeights + gate, i, features,
                  shape_.normalized ? -1 : ops::kGateBiases + gate, shape_.InputMultiplier(gate));
      int32_t from_hidden =
          Product(ops::kRecurrentWeights + gate, i, hidden,
                  candidate ? ops::kCandidateRecurrentBias : -1, shape_.RecurrentMultiplier(gate));
      if (!IsFirstLane()) return;
      if (candidate && shape_.reset_after) {
        from_hidden =
            q15::Multiply(cell_.Open(Gate(ops::kOutputGate)[i]), q15::Saturate(from_hidden));
      }
      Gate(gate)[i] = Add(from_input, from_hidden);
    });
  }

  // Adds the gate's peephole, and normalizes it.
  OCTAVO_DEVICE void Adjust(int gate) const {
    const Elements peephole = kernel_.inputs[ops::kPeepholes + gate];
    ForEach(peephole.data == nullptr ? 0 : shape_.cells, [&](int32_t i) {
      const Multiplier multiplier = kernel_.multipliers[shape_.PeepholeMultiplier(gate)];
      Gate(gate)[i] = Add(Gate(gate)[i], Rescale(Load(peephole, i) * state_[i], multiplier));
    });
    ForEach(shape_.normalized ? 1 : 0, [&](int32_t) {
      cell_.Normalize(gate, Gate(gate), shape_.cells,
                      static_cast<const int16_t*>(kernel_.inputs[ops::kNormWeights + gate].data),
                      static_cast<const int32_t*>(kernel_.inputs[ops::kGateBiases + gate].data),
                      kernel_.multipliers[shape_.NormMultiplier(gate)]);
    });
  }

  OCTAVO_DEVICE void UpdateState() const {
    ForEach(shape_.cells, [&](int32_t i) {
      const int32_t forget = cell_.Open(Gate(ops::kForgetGate)[i]);
      const int32_t admit = shape_.first_gate == ops::kInputGate
                                ? cell_.Open(Gate(ops::kInputGate)[i])
                                : q15::kOne - forget;
      state_[i] = static_cast<int16_t>(
          cell_.NewCell(admit, forget, cell_.Candidate(Gate(ops::kCandidate)[i]), state_[i]));
    });
  }

  OCTAVO_DEVICE void GruStep(int32_t input) const {
    SumGate(ops::kForgetGate, input);
    SumGate(ops::kOutputGate, input);
    ForEach(shape_.reset_after ? 0 : shape_.cells, [&](int32_t i) {
      const int32_t value = Load(kernel_.hidden, hidden_ + i) - cell_.output.zero_point;
      SetHidden(i, q15::Multiply(cell_.Open(Gate(ops::kOutputGate)[i]), value));
    });
    SumGate(ops::kCandidate, input);
    UpdateState();
    ForEach(shape_.cells, [&](int32_t i) { SetHidden(i, Rescale(state_[i], cell_.hidden)); });
  }

  OCTAVO_DEVICE void LstmStep(int32_t input) const {
    for (int gate = shape_.first_gate; gate < ops::kGateCount; ++gate) {
      SumGate(gate, input);
      if (gate == ops::kOutputGate) UpdateState();  // Its peephole sees the new state.
      Adjust(gate);
    }
    int16_t* values = Gate(ops::kOutputGate);
    ForEach(shape_.cells, [&](int32_t i) {
      const int32_t value = cell_.Hidden(cell_.Open(values[i]), state_[i]);
      if (!shape_.projected) return SetHidden(i, value);
      values[i] = static_cast<int16_t>(cell_.ForProjection(value));
    });
    const Vector vector{{values, DataType::kInt16},
                        0,
                        shape_.cells,
                        cell_.wide_hidden ? 0 : -cell_.hidden_zero_point,
                        cell_.wide_hidden};
    ForEachRow(shape_.projected ? shape_.width : 0, [&](int32_t i) {
      const int32_t value =
          Product(ops::kProjection, i, vector, ops::kProjectionBias, shape_.ProjectionMultiplier());
      if (IsFirstLane()) Store(kernel_.hidden, hidden_ + i, cell_.Projected(value));
    });
  }

  const Recurrent& kernel_;
  const ops::Recurrence& shape_;
  const ops::QuantizedCell& cell_;
  int32_t hidden_;  // Where this sequence's starts.
  int16_t* state_;
  int16_t* sums_;
};

OCTAVO_DEVICE void Run(const Recurrent& kernel) { Sequence(kernel).Run(); }

}  // namespace octavo::cuda
