// Fused LSTM and GRU: the input's products for all steps as one matrix product, then for each step
// one product of all gates with the hidden value, and the cell's update in vector registers.
//
// Vectors run over the ends of rows. Every buffer here is scratch with room for that, and rows are
// written in order, so what spills over is soon replaced.

#pragma once

#include "kernels/cpu/simd/recurrent_math.h"

namespace octavo::simd {

template <typename V, typename Gates>
struct RecurrentCall {
  using Cell = typename Gates::Cell;
  using Data = typename Cell::Data;
  using Element = typename Cell::Word;
  using Words = typename Gates::Words;
  using I32 = typename V::I32;
  using Result = std::conditional_t<sizeof(Data) == 1, int32_t, Data>;  // Of a GateProduct.
  static constexpr int kCount = Gates::kCount;

  reference::RecurrentOperands operands;
  Cell cell;
  GateProduct from_input;
  GateProduct from_hidden;
  // The projection, or the candidate's product in a GRU that resets before it.
  std::optional<GateProduct> late;

  struct Buffers {
    // Over an allocator without memory, this measures the need.
    Buffers(const RecurrentCall& call, BumpAllocator& allocator) {
      const ops::Recurrence& shape = call.operands.shape;
      const auto take = [&]<typename T>(T*& buffer, uint64_t count) {
        buffer = allocator.Allocate<T>(count + 2 * V::kBytes, kArenaAlignment);
      };
      take(inputs, uint64_t{1} * shape.steps * shape.batch * shape.gate_cells());
      take(recurrent, uint64_t{1} * shape.batch * shape.gate_cells());
      take(late, uint64_t{1} * shape.batch * std::max(shape.cells, shape.width));
      take(sums, uint64_t{1} * shape.gate_cells());
      take(state, uint64_t{1} * shape.batch * (shape.cells + kCount));
      take(hidden, uint64_t{1} * shape.batch * shape.width);
      take(values, uint64_t{1} * shape.batch * shape.cells);
      take(products, std::max({call.from_input.scratch_bytes(), call.from_hidden.scratch_bytes(),
                               call.late ? call.late->scratch_bytes() : 0}));
    }

    Result* inputs;
    Result* recurrent;
    Result* late;
    Element* sums;
    Element* state;  // Its rows are a vector apart, since they are updated in place.
    Data* hidden;
    Element* values;  // What `late` multiplies.
    std::byte* products;
  };

  // Rescale. The left shift has one more bit, so the first rounding is a product's high word.
  static OCTAVO_INLINE I32 Rescaled(const GateProduct& product, const int32_t* sums, int32_t at) {
    using U32 = typename V::U32;
    constexpr uint64_t kHalf = uint64_t{1} << 31;
    const int32_t* lists = product.rescaling.lists + at;
    const size_t stride = product.rescaling.stride;
    const auto shifted =
        (I32)((U32)Add<V>(Load<V>(sums + at), Load<V>(lists)) << Load<V, U32>(lists + 2 * stride));
    const I32 value = V::HighWords(
        V::MultiplyEvenSigned(shifted, Load<V>(lists + stride)) + kHalf,
        V::MultiplyEvenSigned(V::OddToEven(shifted), Load<V>(lists + stride + 1)) + kHalf);
    // Half of the right shift, and one less for a negative value if there is any shift.
    const I32 half = Load<V>(lists + 4 * stride);
    const I32 nudge = half + (value >> 31);
    return Add<V>(value, nudge < 0 ? I32{} : nudge) >> Load<V>(lists + 3 * stride);
  }

  // Results from `at` on, at the gates' scale.
  static OCTAVO_INLINE Words Part(const GateProduct& product, const Result* results, int32_t at) {
    if constexpr (sizeof(Data) == 1) {
      return (Words)V::OrderHalves(
          V::PackWords(Rescaled(product, results, at), Rescaled(product, results, at + V::kLanes)));
    } else {
      return Load<V, Words>(results + at);
    }
  }

  // For int8 data, `kHalves` is 1 if only the first half of the vector matters.
  template <int kHalves = 2>
  OCTAVO_INLINE Words Sum(const Result* inputs, int32_t at, const GateProduct& product,
                          const Result* results, int32_t own_at) const {
    if constexpr (sizeof(Data) == 1) {
      I32 sums[2];
      OCTAVO_UNROLL
      for (int half = 0; half < kHalves; ++half) {
        const I32 first = ClampAs<V>(Rescaled(from_input, inputs, at + half * V::kLanes),
                                     I32{} + INT16_MIN, I32{} + INT16_MAX);
        sums[half] = Add<V>(first, Rescaled(product, results, own_at + half * V::kLanes));
      }
      return (Words)V::OrderHalves(V::PackWords(sums[0], sums[kHalves - 1]));
    } else if constexpr (sizeof(Data) == 2) {
      return Gates::Add(Load<V, Words>(inputs + at), Load<V, Words>(results + own_at));
    } else {
      return Load<V, Words>(inputs + at) + Load<V, Words>(results + own_at);
    }
  }

  void LstmStep(const Frame& frame, const Buffers& buffers, int32_t turn, int32_t item) const {
    const ops::Recurrence& shape = operands.shape;
    const Gates gates{cell};
    const Result* inputs = buffers.inputs + ptrdiff_t{shape.Row(turn, item)} * shape.gate_cells();
    const Result* recurrent = buffers.recurrent + item * shape.gate_cells();
    Element* state = buffers.state + item * (shape.cells + kCount);
    const size_t bytes = shape.projected ? ProjectedBytes() : sizeof(Data);
    auto* to = shape.projected ? reinterpret_cast<std::byte*>(buffers.values)
                               : reinterpret_cast<std::byte*>(buffers.hidden);
    const bool adjusts = shape.peepholes || shape.normalized;
    for (int32_t at = 0; at < shape.gate_cells(); at += kCount) {
      const bool half = sizeof(Data) == 1 && at + V::kLanes >= shape.gate_cells();
      Store<V>(buffers.sums + at, (I32)(half ? Sum<1>(inputs, at, from_hidden, recurrent, at)
                                             : Sum(inputs, at, from_hidden, recurrent, at)));
    }
    if (!adjusts && shape.first_gate == ops::kInputGate) {  // The usual cell: all gates at once.
      for (int32_t i = 0; i < shape.cells; i += kCount) {
        Words open[ops::kGateCount];
        OCTAVO_UNROLL
        for (int gate = 0; gate < ops::kGateCount; ++gate)
          open[gate] = Load<V, Words>(buffers.sums + gate * shape.cells + i);
        gates.OpenAll(open);
        const Words updated = gates.NewCell(open[ops::kInputGate], open[ops::kForgetGate],
                                            open[ops::kCandidate], Load<V, Words>(state + i));
        Store<V>(state + i, (I32)updated);
        gates.Hidden(open[ops::kOutputGate], updated, shape.projected,
                     to + (item * shape.cells + i) * bytes);
      }
      return;
    }
    Element* output = buffers.sums + shape.InputMultiplier(ops::kOutputGate);
    const Element* candidate = output - shape.cells;
    const Element* forget = candidate - shape.cells;
    for (int gate = shape.first_gate; adjusts && gate < ops::kOutputGate; ++gate) {
      cell.Adjust(frame, operands, gate, state, buffers.sums + shape.InputMultiplier(gate));
    }
    for (int32_t i = 0; i < shape.cells; i += kCount) {
      const Words keep = gates.Open(Load<V, Words>(forget + i));
      const Words admit = shape.first_gate == ops::kInputGate
                              ? gates.Open(Load<V, Words>(buffers.sums + i))
                              : Gates::Complement(keep);
      Store<V>(state + i,
               (I32)gates.NewCell(admit, keep, gates.Candidate(Load<V, Words>(candidate + i)),
                                  Load<V, Words>(state + i)));
    }
    if (adjusts) cell.Adjust(frame, operands, ops::kOutputGate, state, output);
    for (int32_t i = 0; i < shape.cells; i += kCount) {
      gates.Hidden(gates.Open(Load<V, Words>(output + i)), Load<V, Words>(state + i),
                   shape.projected, to + (item * shape.cells + i) * bytes);
    }
  }

  size_t ProjectedBytes() const {
    if constexpr (std::is_integral_v<Data>) return cell.wide_hidden ? 2 : 1;
    return sizeof(Data);
  }

  void Project(const Frame& frame, const Buffers& buffers) const {
    const ops::Recurrence& shape = operands.shape;
    late->Run(frame, buffers.values, buffers.late, buffers.products);
    for (int32_t at = 0; at < shape.batch * shape.width; ++at) {
      if constexpr (std::is_floating_point_v<Data>) {
        buffers.hidden[at] = cell.Project(buffers.late[at], 0);
      } else if (cell.wide_hidden) {
        buffers.hidden[at] = static_cast<Data>(
            cell.Projected(Load<V, int16_t>(reinterpret_cast<const int16_t*>(buffers.late) + at)));
      } else {
        buffers.hidden[at] =
            cell.Project(int64_t{buffers.late[at]} + late->rescaling.lists[at % shape.width],
                         shape.ProjectionMultiplier() + at % shape.width);
      }
    }
  }

  // The input's products are in the order update, candidate, reset; the hidden value's in the order
  // update, reset, and then the candidate unless that is late.
  void GruStep(const Frame& frame, const Buffers& buffers, int32_t turn) const {
    const ops::Recurrence& shape = operands.shape;
    const int32_t cells = shape.cells;
    const Gates gates{cell};
    auto* reset_hidden = reinterpret_cast<Data*>(buffers.values);
    for (int pass = late ? 0 : 1; pass < 2; ++pass) {
      for (int32_t item = 0; item < shape.batch; ++item) {
        const Result* inputs =
            buffers.inputs + ptrdiff_t{shape.Row(turn, item)} * shape.gate_cells();
        const Result* recurrent = buffers.recurrent + item * (late ? 2 : 3) * cells;
        Element* state = buffers.state + item * (cells + kCount);
        for (int32_t i = 0; i < cells; i += kCount) {
          Words reset{};
          if (pass == 0 || !late)
            reset = gates.Open(Sum(inputs, 2 * cells + i, from_hidden, recurrent, cells + i));
          if (pass == 0) {
            gates.Reset(reset, buffers.hidden + item * cells + i, reset_hidden + item * cells + i);
            continue;
          }
          const Words sum = late ? Sum(inputs, cells + i, *late, buffers.late + item * cells, i)
                                 : Gates::AddGated(Part(from_input, inputs, cells + i), reset,
                                                   Part(from_hidden, recurrent, 2 * cells + i));
          const Words keep = gates.Open(Sum(inputs, i, from_hidden, recurrent, i));
          const Words updated = gates.NewCell(Gates::Complement(keep), keep, gates.Candidate(sum),
                                              Load<V, Words>(state + i));
          Store<V>(state + i, (I32)updated);
          gates.FromState(updated, buffers.hidden + item * cells + i);
        }
      }
      if (pass == 0) late->Run(frame, reset_hidden, buffers.late, buffers.products);
    }
  }

  void Run(const Frame& frame) const {
    const ops::Recurrence& shape = operands.shape;
    BumpAllocator allocator({frame.scratch, kMaxArenaBytes});
    const Buffers buffers(*this, allocator);
    Data* last_hidden = frame.Write<Data>(operands.outputs[ops::kLastHidden]);
    Element* last_state = frame.Write<Element>(operands.outputs[ops::kLastCell]);
    operands.Begin(frame, cell);
    // Lanes past the ends are computed too, and stale floats there could be slow subnormal ones.
    std::fill(reinterpret_cast<std::byte*>(buffers.inputs + ptrdiff_t{shape.steps} * shape.batch *
                                                                shape.gate_cells()),
              buffers.products, std::byte{0});
    std::copy_n(last_hidden, shape.batch * shape.width, buffers.hidden);
    for (int32_t item = 0; item < shape.batch; ++item)
      std::copy_n(last_state + item * shape.cells, shape.cells,
                  buffers.state + item * (shape.cells + kCount));
    from_input.Run(frame, frame.Read<Data>(operands.inputs[ops::kSequence]), buffers.inputs,
                   buffers.products);
    for (int32_t turn = 0; turn < shape.steps; ++turn) {
      from_hidden.Run(frame, buffers.hidden, buffers.recurrent, buffers.products, turn);
      if (shape.gru) GruStep(frame, buffers, turn);
      for (int32_t item = 0; !shape.gru && item < shape.batch; ++item)
        LstmStep(frame, buffers, turn, item);
      if (shape.projected) Project(frame, buffers);
      for (int32_t item = 0; item < shape.batch; ++item) {
        std::copy_n(buffers.hidden + item * shape.width, shape.width,
                    frame.Write<Data>(operands.outputs[0]) + shape.Row(turn, item) * shape.width);
      }
    }
    std::copy_n(buffers.hidden, shape.batch * shape.width, last_hidden);
    for (int32_t item = 0; item < shape.batch; ++item)
      std::copy_n(buffers.state + item * (shape.cells + kCount), shape.cells,
                  last_state + item * shape.cells);
  }
};

template <typename V, typename Gates>
bool BindRecurrent(PrepareContext& context, const Microkernels& kernels) {
  const NodeView& node = context.node();
  const reference::RecurrentOperands operands(node);
  const ops::Recurrence& shape = operands.shape;
  const typename Gates::Cell cell(node);
  const DataType type = node.input(0).type;
  DataType late_type = type;
  int32_t late_zero_point = operands.hidden_zero_point;
  if constexpr (std::is_integral_v<typename Gates::Cell::Data>) {
    if (!VectorMultiplier<V>::Fits(cell.hidden, shape.gru ? 16 : 31)) return false;
    if (shape.projected) {
      late_type = cell.wide_hidden ? DataType::kInt16 : DataType::kInt8;
      late_zero_point = static_cast<int32_t>(cell.ProjectionZero());
      if (late_zero_point > INT8_MAX || (type == DataType::kInt16 && !cell.wide_hidden))
        return false;
    }
  }
  GateProduct::Part inputs[ops::kGateCount];
  GateProduct::Part recurrent[ops::kGateCount];
  const size_t count = ops::kGateCount - shape.first_gate;
  for (int gate = shape.first_gate; gate < ops::kGateCount; ++gate) {
    inputs[gate - shape.first_gate] = {node.input(ops::kInputWeights + gate),
                                       node.input(shape.normalized ? -1 : ops::kGateBiases + gate),
                                       shape.InputMultiplier(gate)};
    recurrent[gate - shape.first_gate] = {
        node.input(ops::kRecurrentWeights + gate),
        node.input(gate == ops::kCandidate ? ops::kCandidateRecurrentBias : -1),
        shape.RecurrentMultiplier(gate)};
  }
  if (shape.gru) std::swap(recurrent[1], recurrent[2]);
  const bool late_candidate = shape.gru && !shape.reset_after;
  const GateProduct::Part late_part =
      late_candidate
          ? recurrent[2]
          : GateProduct::Part{node.input(ops::kProjection), node.input(ops::kProjectionBias),
                              shape.ProjectionMultiplier()};
  const bool open_batch = node.input(ops::kFirstCell).open_axes != 0;
  const auto from_input =
      GateProduct::Make(context, kernels, {inputs, count}, type, operands.input_zero_point,
                        shape.steps * shape.batch, node.input(ops::kSequence).open_axes != 0);
  const auto from_hidden =
      GateProduct::Make(context, kernels, {recurrent, late_candidate ? 2 : count}, type,
                        operands.hidden_zero_point, shape.batch, open_batch);
  const auto late = late_part.matrix.present()
                        ? GateProduct::Make(context, kernels, {&late_part, 1}, late_type,
                                            late_zero_point, shape.batch, open_batch)
                        : std::nullopt;
  if (!from_input || !from_hidden || late.has_value() != late_part.matrix.present()) return false;
  const RecurrentCall<V, Gates> call{operands, cell, *from_input, *from_hidden, late};
  BumpAllocator need({});
  const typename RecurrentCall<V, Gates>::Buffers buffers(call, need);
  context.RequestScratch(need.used());
  for (int gate = shape.first_gate; gate < ops::kGateCount; ++gate) {
    context.MarkPacked(ops::kInputWeights + gate);
    context.MarkPacked(ops::kRecurrentWeights + gate);
  }
  return context.Bind(call);
}

template <typename V>
bool PrepareRecurrent(PrepareContext& context, const Microkernels& kernels) {
  const DataType type = context.node().input(0).type;
  if (type == DataType::kFloat32) return BindRecurrent<V, FloatGates<V>>(context, kernels);
  return type == DataType::kInt8 ? BindRecurrent<V, IntegerGates<V, int8_t>>(context, kernels)
                                 : BindRecurrent<V, IntegerGates<V, int16_t>>(context, kernels);
}

}  // namespace octavo::simd
