// A quantized LSTM or GRU. One kernel finds the products with the input for all steps at once. In
// the other a block takes one sequence through its steps, so a barrier is all that lies between
// them; or, for large matrices, each launch takes one stage of one step. A few lanes share each row
// of a matrix, and each thread takes whole cells.

#pragma once

#include "kernels/cuda/commands/rows.h"
#include "kernels/cuda/kernels/common.h"

namespace octavo::cuda {

// What the rows of a matrix are multiplied by.
struct RecurrentVector {
  Elements data;  // int8 or int16.
  int32_t first;  // A multiple of the length.
  int32_t length;
  int32_t zero_point;
  bool wide;
  int lanes;
};

// The products of a chunk of weights with the 16 codes from 16 * `first` on. They fit 32 bits.
OCTAVO_DEVICE int32_t ChunkProduct(Chunk weights, const RecurrentVector& vector, int32_t first) {
  int32_t sum = 0;
  if (vector.data.type == DataType::kInt16) {
    const Chunk* codes = static_cast<const Chunk*>(vector.data.data) + 2 * first;
    const Chunk halves[] = {codes[0], codes[1]};
    OCTAVO_UNROLL
    for (int i = 0; i < 8; ++i)
      sum = Dot2(halves[i / 4].words[i % 4], weights.words[i / 2], i % 2 != 0, sum);
  } else {
    const Chunk bytes = static_cast<const Chunk*>(vector.data.data)[first];
    OCTAVO_UNROLL
    for (int i = 0; i < 4; ++i) sum = Dot4(bytes.words[i], weights.words[i], sum);
  }
  int32_t total_weight = 0;
  OCTAVO_UNROLL
  for (const uint32_t word : weights.words) total_weight = Dot4(word, 0x01010101, total_weight);
  return sum - vector.zero_point * total_weight;
}

// A row of input `matrix` times the vector, plus any bias in input `bias`, and rescaled. All lanes
// of a warp call it together.
OCTAVO_DEVICE int32_t RecurrentProduct(const RecurrentLayer& layer, int matrix, int32_t row,
                                       const RecurrentVector& vector, int bias,
                                       int32_t first_multiplier) {
  const Elements weights = layer.inputs[matrix];
  const Multiplier multiplier = layer.multipliers[first_multiplier + row];
  const int lane = ThreadIndex() & (vector.lanes - 1);
  int64_t sum = 0;
  if (lane == 0 && bias >= 0 && layer.inputs[bias].data != nullptr)
    sum = static_cast<const int32_t*>(layer.inputs[bias].data)[row];
  if (weights.type == DataType::kInt8 && vector.length % kChunk == 0) {
    constexpr int kBatch = 4;  // Chunks of weights that are asked for together.
    const int32_t chunks = vector.length / kChunk;
    const Chunk* own = static_cast<const Chunk*>(weights.data) + row * chunks;
    OCTAVO_ROLLED
    for (int32_t at = lane; at < chunks; at += kBatch * vector.lanes) {
      Chunk batch[kBatch] = {};
      OCTAVO_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        if (at + i * vector.lanes < chunks) batch[i] = own[at + i * vector.lanes];
      }
      OCTAVO_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        sum += ChunkProduct(batch[i], vector,
                            vector.first / kChunk + std::min(at + i * vector.lanes, chunks - 1));
      }
    }
  } else {
    OCTAVO_ROLLED
    for (int32_t i = lane; i < vector.length; i += vector.lanes) {
      sum += (Load(vector.data, vector.first + i) - vector.zero_point) *
             Load(weights, row * vector.length + i);
    }
  }
  sum = SumOverLanes(sum, vector.lanes);
  return vector.wide ? ops::QuantizedCell::WideProduct(sum, multiplier)
                     : RescaleLong(sum, multiplier);
}

OCTAVO_DEVICE void Run(const RecurrentInputSums& kernel) {
  const ops::Recurrence& shape = kernel.shape;
  const auto [step, part] = kernel.step_blocks.Divide(BlockIndex());
  const auto [own_row, lane] = kernel.lanes.Divide(ThreadIndex());
  const int32_t row = part * kernel.lanes.Quotient(RecurrentLayer::kThreads) + own_row;
  const auto [nth, cell] = kernel.cells.Divide(std::min(row, shape.gate_cells() - 1));
  const int gate = shape.first_gate + nth;
  const Elements input = kernel.inputs[ops::kSequence];
  const RecurrentVector features{input,
                                 step * shape.features,
                                 shape.features,
                                 kernel.zero_point,
                                 input.type == DataType::kInt16,
                                 kernel.lanes.value()};
  const int32_t sum = RecurrentProduct(kernel, ops::kInputWeights + gate, cell, features,
                                       shape.normalized ? -1 : ops::kGateBiases + gate,
                                       shape.InputMultiplier(gate));
  if (lane == 0 && row < shape.gate_cells())
    kernel.input_sums[int64_t{step} * shape.gate_cells() + row] =
        static_cast<int16_t>(q15::Saturate(sum));
}

class Sequence {
 public:
  OCTAVO_DEVICE explicit Sequence(const Recurrent& kernel)
      : kernel_(kernel),
        shape_(kernel.shape),
        cell_(kernel.cell),
        item_(kernel.parts.Quotient(BlockIndex())),
        hidden_(item_ * shape_.width),
        state_(kernel.state + item_ * shape_.cells),
        sums_(kernel.sums + int64_t{item_} * ops::kGateCount * shape_.cells) {}

  OCTAVO_DEVICE void Run() const {
    if (Takes(Recurrent::kStart)) Start();
    for (int32_t turn = 0; turn < kernel_.turns; ++turn) {
      const int32_t row = shape_.Row(kernel_.first_turn + turn, item_);
      const int16_t* input_sums = kernel_.input_sums + int64_t{row} * shape_.gate_cells();
      // A GRU's candidate waits for its reset gate.
      OCTAVO_ROLLED
      for (int round = 0; round < (shape_.gru ? 2 : 1); ++round) {
        if (round == 1 && Takes(Recurrent::kReset)) ApplyReset();
        if (Takes(round == 0 ? Recurrent::kGates : Recurrent::kCandidate))
          SumGates(round == 1, input_sums);
      }
      if (Takes(Recurrent::kUpdate)) shape_.gru ? UpdateGru() : UpdateLstm();
      if (shape_.projected && Takes(Recurrent::kProjection)) Project();
      ForEach(Takes(Recurrent::kOutput) ? shape_.width : 0, [&](int32_t i) {
        Store(kernel_.sequence, row * shape_.width + i, Load(kernel_.hidden, hidden_ + i));
      });
    }
  }

 private:
  // Both end with a barrier, so that what they write may be read next.
  template <typename Visit>
  static OCTAVO_DEVICE void ForEach(int32_t count, const Visit& visit) {
    if (count == 0) return;
    OCTAVO_ROLLED
    for (int32_t i = ThreadIndex(); i < count; i += Recurrent::kThreads) visit(i);
    SyncBlock();
  }
  // Calls visit(row, whether this lane stores its result) with whole warps. Lanes past the last row
  // repeat it.
  template <typename Visit>
  OCTAVO_DEVICE void ForEachRow(int32_t count, Divisor lanes, const Visit& visit) const {
    const auto [own, lane] = lanes.Divide(ThreadIndex() % kWarp);
    const int32_t part = kernel_.parts.Divide(BlockIndex()).remainder;
    OCTAVO_ROLLED
    for (int32_t first = lanes.Quotient(part * Recurrent::kThreads + ThreadIndex() / kWarp * kWarp);
         first < count; first += lanes.Quotient(Recurrent::kThreads * kernel_.parts.value())) {
      visit(std::min(first + own, count - 1), lane == 0 && first + own < count);
    }
    SyncBlock();
  }

  OCTAVO_DEVICE bool Takes(Recurrent::Stage stage) const { return (kernel_.stages & stage) != 0; }
  OCTAVO_DEVICE int16_t* Gate(int gate) const { return sums_ + gate * shape_.cells; }
  OCTAVO_DEVICE void SetHidden(int32_t i, int32_t value) const {
    Store(kernel_.hidden, hidden_ + i, cell_.output.ToCode(value));
  }
  static OCTAVO_DEVICE int16_t Add(int64_t a, int64_t b) {
    return static_cast<int16_t>(q15::Saturate(q15::Saturate(a) + b));
  }

  OCTAVO_DEVICE void Start() const {
    ForEach(shape_.width, [&](int32_t i) {
      const int32_t first =
          Load(kernel_.inputs[shape_.gru ? ops::kFirstCell : ops::kFirstHidden], hidden_ + i);
      Store(kernel_.hidden, hidden_ + i,
            shape_.gru ? cell_.output.ToCode(Rescale(first, cell_.hidden)) : first);
    });
    ForEach(shape_.cells, [&](int32_t i) {
      state_[i] =
          static_cast<int16_t>(Load(kernel_.inputs[ops::kFirstCell], item_ * shape_.cells + i));
    });
  }

  // Sums all gates of an LSTM. Of a GRU it sums the candidate, or the other two.
  OCTAVO_DEVICE void SumGates(bool only_candidate, const int16_t* input_sums) const {
    const RecurrentVector hidden{kernel_.hidden,
                                 hidden_,
                                 shape_.width,
                                 cell_.output.zero_point,
                                 kernel_.hidden.type == DataType::kInt16,
                                 kernel_.hidden_lanes.value()};
    const int32_t rows = shape_.gru ? (only_candidate ? 1 : 2) * shape_.cells : shape_.gate_cells();
    ForEachRow(rows, kernel_.hidden_lanes, [&](int32_t row, bool stores) {
      const auto [nth, i] = kernel_.cells.Divide(row);
      int gate = shape_.first_gate + nth;
      if (shape_.gru)
        gate = only_candidate ? ops::kCandidate : (nth == 0 ? ops::kForgetGate : ops::kOutputGate);
      const bool candidate = gate == ops::kCandidate;
      const int32_t from_input = input_sums[(gate - shape_.first_gate) * shape_.cells + i];
      int32_t from_hidden = RecurrentProduct(kernel_, ops::kRecurrentWeights + gate, i, hidden,
                                             candidate ? ops::kCandidateRecurrentBias : -1,
                                             shape_.RecurrentMultiplier(gate));
      if (!stores) return;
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

  OCTAVO_DEVICE void ApplyReset() const {
    ForEach(shape_.reset_after ? 0 : shape_.cells, [&](int32_t i) {
      const int32_t value = Load(kernel_.hidden, hidden_ + i) - cell_.output.zero_point;
      SetHidden(i, q15::Multiply(cell_.Open(Gate(ops::kOutputGate)[i]), value));
    });
  }

  OCTAVO_DEVICE void UpdateGru() const {
    UpdateState();
    ForEach(shape_.cells, [&](int32_t i) { SetHidden(i, Rescale(state_[i], cell_.hidden)); });
  }

  OCTAVO_DEVICE void UpdateLstm() const {
    OCTAVO_ROLLED
    for (int gate = shape_.first_gate; gate < ops::kGateCount; ++gate) {
      if (gate == ops::kOutputGate) UpdateState();  // Its peephole sees the new state.
      Adjust(gate);
    }
    int16_t* values = Gate(ops::kOutputGate);
    ForEach(shape_.cells, [&](int32_t i) {
      const int32_t value = cell_.Hidden(cell_.Open(values[i]), state_[i]);
      if (!shape_.projected) return SetHidden(i, value);
      values[i] = static_cast<int16_t>(cell_.ForProjection(value));
    });
  }

  OCTAVO_DEVICE void Project() const {
    const RecurrentVector vector{{Gate(ops::kOutputGate), DataType::kInt16},
                                 0,
                                 shape_.cells,
                                 cell_.wide_hidden ? 0 : -cell_.hidden_zero_point,
                                 cell_.wide_hidden,
                                 kernel_.projection_lanes.value()};
    ForEachRow(shape_.width, kernel_.projection_lanes, [&](int32_t i, bool stores) {
      const int32_t value = RecurrentProduct(kernel_, ops::kProjection, i, vector,
                                             ops::kProjectionBias, shape_.ProjectionMultiplier());
      if (stores) Store(kernel_.hidden, hidden_ + i, cell_.Projected(value));
    });
  }

  const Recurrent& kernel_;
  const ops::Recurrence& shape_;
  const ops::QuantizedCell& cell_;
  int32_t item_;
  int32_t hidden_;  // Where this sequence's starts.
  int16_t* state_;
  int16_t* sums_;
};

OCTAVO_DEVICE void Run(const Recurrent& kernel) { Sequence(kernel).Run(); }

}  // namespace octavo::cuda
