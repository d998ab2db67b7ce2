#include "runtime/ops/recurrent.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/reference/recurrent_arithmetic.h"
#include "kernels/cpu/reference/recurrent_trace.h"
#include "kernels/cpu/reference/reference.h"

namespace octavo::reference {
namespace {

using namespace ops;  // NOLINT(google-build-using-namespace): the operands have many names.

struct Matrix {
  Operand values;
  DataType type = DataType::kFloat32;
  Span<const float> scales;  // Only for float data.

  // Not a lambda, whose captures GCC reloads for each weight when it optimizes for size.
  template <typename Weight, typename Sum, typename Data>
  Sum DotAs(const Frame& frame, int32_t row, const Data* data, int32_t depth, Sum zero) const {
    const Weight* weights = frame.Read<Weight>(values);
    Sum sum = 0;
    for (int32_t i = 0; i < depth; ++i)
      sum += (data[i] - zero) * LoadElement(weights, size_t{1} * row * depth + i);
    return sum;
  }

  template <typename Sum, typename Data>
  Sum Dot(const Frame& frame, int32_t row, const Data* data, int32_t depth, Sum zero) const {
    if constexpr (std::is_floating_point_v<Data>) {
      if (type == DataType::kFloat32) return DotAs<float>(frame, row, data, depth, zero);
    }
    Sum sum = Is<DataType::kInt4>(type) ? DotAs<PackedInt4>(frame, row, data, depth, zero)
                                        : DotAs<int8_t>(frame, row, data, depth, zero);
    if constexpr (std::is_floating_point_v<Data>) sum *= scales[row % scales.size()];
    return sum;
  }
};

// One step of one sequence reads like the formula. `Cell` is FloatCell or IntegerCell.
template <typename Cell>
struct RecurrentCall {
  using Data = typename Cell::Data;
  using Word = typename Cell::Word;

  RecurrentOperands operands;
  Cell cell;
  Matrix input_weights[kGateCount];
  Matrix recurrent_weights[kGateCount];
  Matrix projection;

  // A row of a matrix times `data`, with the bias in operand `bias` if it has one.
  template <typename In>
  auto Product(const Frame& frame, const Matrix& matrix, int32_t row, const In* data, int32_t depth,
               int32_t zero_point, int bias, int32_t first_multiplier) const {
    const auto sum =
        matrix.Dot(frame, row, data, depth, static_cast<typename Cell::Sum>(zero_point));
    const auto* biases =
        bias < 0 ? nullptr : frame.Read<typename Cell::Bias>(operands.inputs[bias]);
    return cell.template Scale<In>(sum + (biases != nullptr ? biases[row] : 0),
                                   first_multiplier + row);
  }

  void SumGate(const Frame& frame, int gate, const Data* input, const Data* hidden,
               const Word* reset, Word* sums) const {
    const Recurrence& shape = operands.shape;
    for (int32_t i = 0; i < shape.cells; ++i) {
      const auto from_input =
          Product(frame, input_weights[gate], i, input, shape.features, operands.input_zero_point,
                  shape.normalized ? -1 : kGateBiases + gate, shape.InputMultiplier(gate));
      auto from_hidden = Product(
          frame, recurrent_weights[gate], i, hidden, shape.width, operands.hidden_zero_point,
          gate == kCandidate ? kCandidateRecurrentBias : -1, shape.RecurrentMultiplier(gate));
      if (reset != nullptr) from_hidden = cell.Gated(cell.Open(reset[i]), from_hidden);
      sums[i] = cell.Add(from_input, from_hidden);
    }
  }

  void GruStep(const Frame& frame, const Data* input, Data* hidden, Word* state, Word* sums) const {
    const int32_t cells = operands.shape.cells;
    Word* update = sums + kForgetGate * cells;
    Word* reset = sums + kOutputGate * cells;
    Word* candidate = sums + kCandidate * cells;
    SumGate(frame, kForgetGate, input, hidden, nullptr, update);
    SumGate(frame, kOutputGate, input, hidden, nullptr, reset);
    for (int32_t i = 0; !operands.shape.reset_after && i < cells; ++i)
      hidden[i] = cell.Reset(cell.Open(reset[i]), hidden[i]);
    SumGate(frame, kCandidate, input, hidden, operands.shape.reset_after ? reset : nullptr,
            candidate);
    for (int32_t i = 0; i < cells; ++i) {
      const auto keep = cell.Open(update[i]);
      state[i] = cell.NewCell(Cell::kOne - keep, keep, cell.Candidate(candidate[i]), state[i]);
      hidden[i] = cell.FromState(state[i]);
    }
  }

  void LstmStep(const Frame& frame, const Data* input, Data* hidden, Word* state,
                Word* sums) const {
    const Recurrence& shape = operands.shape;
    const int32_t cells = shape.cells;
    for (int gate = shape.first_gate; gate < kGateCount; ++gate) {
      SumGate(frame, gate, input, hidden, nullptr, sums + gate * cells);
      if (gate != kOutputGate) cell.Adjust(frame, operands, gate, state, sums + gate * cells);
    }
    for (int32_t i = 0; i < cells; ++i) {
      const auto forget = cell.Open(sums[kForgetGate * cells + i]);
      const auto admit = shape.first_gate == kInputGate ? cell.Open(sums[i]) : Cell::kOne - forget;
      state[i] =
          cell.NewCell(admit, forget, cell.Candidate(sums[kCandidate * cells + i]), state[i]);
    }
    Word* values = sums + kOutputGate * cells;
    cell.Adjust(frame, operands, kOutputGate, state, values);
    for (int32_t i = 0; i < cells; ++i) {
      const auto value = cell.Hidden(cell.Open(values[i]), state[i]);
      if (shape.projected) {
        values[i] = cell.ForProjection(value);
      } else {
        hidden[i] = cell.ToCode(value);
      }
    }
    for (int32_t i = 0; shape.projected && i < shape.width; ++i) {
      const auto* bias = frame.Read<typename Cell::Bias>(operands.inputs[kProjectionBias]);
      const auto sum = projection.Dot(frame, i, values, cells, cell.ProjectionZero()) +
                       (bias != nullptr ? bias[i] : 0);
      hidden[i] = cell.Project(sum, shape.ProjectionMultiplier() + i);
    }
  }

  void Run(const Frame& frame) const {
    const Recurrence& shape = operands.shape;
    operands.Begin(frame, cell);
    auto* sums = reinterpret_cast<Word*>(frame.scratch);
    for (int32_t item = 0; item < shape.batch; ++item) {
      Data* hidden = frame.Write<Data>(operands.outputs[ops::kLastHidden]) + item * shape.width;
      Word* state = frame.Write<Word>(operands.outputs[ops::kLastCell]) + item * shape.cells;
      for (int32_t turn = 0; turn < shape.steps; ++turn) {
        const Data* input =
            frame.Read<Data>(operands.inputs[kSequence]) + shape.Row(turn, item) * shape.features;
        shape.gru ? GruStep(frame, input, hidden, state, sums)
                  : LstmStep(frame, input, hidden, state, sums);
        std::copy_n(hidden, shape.width,
                    frame.Write<Data>(operands.outputs[0]) + shape.Row(turn, item) * shape.width);
      }
    }
  }
};

template <typename Cell>
RecurrentCall<Cell> MakeCall(const NodeView& node) {
  const auto matrix = [&](int index) {
    const TensorView tensor = node.input(index);
    return Matrix{tensor, tensor.type, tensor.quantization.scales};
  };
  RecurrentCall<Cell> call{RecurrentOperands(node), Cell(node), {}, {}, matrix(kProjection)};
  for (int gate = 0; gate < kGateCount; ++gate) {
    call.input_weights[gate] = matrix(kInputWeights + gate);
    call.recurrent_weights[gate] = matrix(kRecurrentWeights + gate);
  }
  return call;
}

template <typename Cell>
bool Bind(PrepareContext& context) {
  const RecurrentCall<Cell> call = MakeCall<Cell>(context.node());
  context.RequestScratch(sizeof(typename Cell::Word) * kGateCount * call.operands.shape.cells);
  return context.Bind(call);
}

// The same arithmetic, which notes each gate where it is applied.
template <typename Cell>
struct TracingCell : Cell {
  using Cell::Cell;

  template <typename Gate, typename Value>
  auto Gated(Gate gate, Value value) const {
    return Cell::Gated(Note(kOutputGate, gate), value);
  }
  template <typename Gate, typename Value>
  auto Reset(Gate gate, Value value) const {
    return Cell::Reset(Note(kOutputGate, gate), value);
  }
  template <typename Gate, typename Value>
  auto Hidden(Gate gate, Value value) const {
    return Cell::Hidden(Note(kOutputGate, gate), value);
  }
  template <typename Gate, typename State>
  auto NewCell(Gate input, Gate forget, Gate candidate, State state) const {
    return Note(RecurrentTrace::kCell,
                Cell::NewCell(Note(kInputGate, input), Note(kForgetGate, forget),
                              Note(kCandidate, candidate), state));
  }
  template <typename Value>
  Value Note(int role, Value value) const {
    *trace->next[role]++ =
        static_cast<float>(value) * (role == RecurrentTrace::kCell ? cell_scale : gate_scale);
    return value;
  }

  RecurrentTrace* trace = nullptr;
  float gate_scale = 1;
  float cell_scale = 1;
};

template <typename Cell>
void Trace(const NodeView& node, const Frame& frame, RecurrentTrace& trace) {
  RecurrentCall<TracingCell<Cell>> call = MakeCall<TracingCell<Cell>>(node);
  call.cell.trace = &trace;
  if (node.output(ops::kLastCell).is_quantized()) {
    call.cell.gate_scale = 0x1p-15F;
    call.cell.cell_scale = node.output(ops::kLastCell).quantization.scale();
  }
  call.Run(frame);
}

}  // namespace

void TraceRecurrent(const NodeView& node, const Frame& frame, RecurrentTrace trace) {
  const DataType type = node.input(kSequence).type;
  if (type == DataType::kFloat32) return Trace<FloatCell>(node, frame, trace);
  if (type == DataType::kInt8) return Trace<IntegerCell<int8_t>>(node, frame, trace);
  Trace<IntegerCell<int16_t>>(node, frame, trace);
}

bool PrepareRecurrent(PrepareContext& context) {
  const DataType type = context.node().input(kSequence).type;
  if (Is<DataType::kFloat32>(type))
    return context.node().get(kStrict) ? Bind<StrictFloatCell>(context) : Bind<FloatCell>(context);
  return Is<DataType::kInt8>(type) ? Bind<IntegerCell<int8_t>>(context)
                                   : Bind<IntegerCell<int16_t>>(context);
}

}  // namespace octavo::reference
