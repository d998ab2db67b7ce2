// A step makes one pass over the cells for each operation of kernels/cpu/reference/recurrent.cc, so
// that each pass is a short loop over lanes.

#include "kernels/cpu/small/recurrent.h"

#include <algorithm>

#include "kernels/cpu/small/sigmoids.h"

namespace octavo::small {
namespace {

using ops::kCandidate;
using ops::kForgetGate;
using ops::kInputGate;
using ops::kOutputGate;

// How many cells' results are on the stack at once.
template <typename Code>
constexpr int32_t kCells = sizeof(Code) == 1 ? 2 * kChunk : kChunk;

// A product's results for so many cells at most.
template <typename Code, bool kMixed>
[[gnu::noinline, gnu::flatten]] void Evaluate(const Product& product, const CallMemory& memory,
                                              std::byte* unpacked, const Code* data, int32_t first,
                                              int32_t count, int32_t* values) {
  if constexpr (sizeof(Code) == 2) {
    int64_t sums[kChunk];
    product.SumVector<Code, kMixed>(memory, unpacked, data, first, count, sums);
    for (int32_t i = 0; i < count; ++i)
      values[i] = OneLane::Saturate<int16_t>(product.RescaleExactly(memory, first + i, sums[i]));
  } else {
    product.SumVector<Code, kMixed>(memory, unpacked, data, first, count, values);
    if (product.epilogue != EpilogueKind::kUsual) {
      for (int32_t i = 0; i < count; ++i) {
        const int32_t value = product.RescaleExactly(memory, first + i, values[i]);
        values[i] = Clamp(value, -kRescaleLimit, kRescaleLimit);
      }
      return;
    }
    const int32_t* biases = product.Biases(memory, first);
    const int32_t* pairs = product.Pairs(memory, first);
    const auto rescale = [=](auto lanes, int32_t i, auto factor) {
      lanes.Store(values + i,
                  lanes.RescaleUsual(lanes.Load(values + i) + lanes.Load(biases + i), factor));
    };
    if (product.per_row) {
      ForLanes(count,
               [=](auto lanes, int32_t i) { rescale(lanes, i, lanes.LoadFactors(pairs + 2 * i)); });
    } else {
      const Multiplier only{pairs[0], pairs[1]};
      ForLanes(count, [=](auto lanes, int32_t i) { rescale(lanes, i, lanes.Splat(only)); });
    }
  }
}

// RoundingShiftRight by at least one bit.
template <typename Vector>
OCTAVO_INLINE Vector ShiftRight(Vector value, int32_t shift) {
  return (((value + (value >> 31)) >> (shift - 1)) + 1) >> 1;
}

template <typename Code, bool kMixed>
class Stepper {
 public:
  Stepper(const RecurrentCall& call, const CallMemory& memory, Code* hidden, int16_t* state)
      : call_(call), memory_(memory), hidden_(hidden), state_(state) {}

  void Step(const Code* input) const {
    if (call_.first_gate == kInputGate) Activate(kInputGate, input);
    Activate(kForgetGate, input);
    Activate(kOutputGate, input);
    if (call_.gru && !call_.reset_after) ResetHidden();
    Activate(kCandidate, input);
    UpdateState();
    if (!call_.gru) Tanh(state_, call_.cells, call_.cell_bits, Gate(kCandidate));
    UpdateHidden();
  }

  // For a GRU it follows from the state alone.
  [[gnu::noinline, gnu::flatten]] void UpdateHidden() const {
    const int16_t* values = call_.gru ? state_ : Gate(kCandidate);
    const int16_t* gate = call_.gru ? nullptr : Gate(kOutputGate);
    const Multiplier multiplier = call_.hidden;
    const int32_t zero_point = call_.zero_point;
    ForLanes(call_.cells, [=, to = hidden_](auto lanes, int32_t i) {
      using Lanes = decltype(lanes);
      auto value = Lanes::Load(values + i);
      if (gate != nullptr) value *= Lanes::Load(gate + i);
      StoreCode<Lanes>(to + i, Lanes::Rescale(value, Lanes::Splat(multiplier)), zero_point);
    });
  }

 private:
  int16_t* Gate(int gate) const {
    return reinterpret_cast<int16_t*>(memory_.scratch) + gate * call_.cells;
  }

  [[gnu::noinline, gnu::flatten]] void Activate(int gate, const Code* input) const {
    auto* unpacked = reinterpret_cast<std::byte*>(Gate(ops::kGateCount));
    const int32_t gain = 1 << call_.gate_shift;
    for (int32_t first = 0; first < call_.cells; first += kCells<Code>) {
      const int32_t count = std::min(kCells<Code>, call_.cells - first);
      int16_t* sums = Gate(gate) + first;
      int32_t values[kCells<Code>];
      Evaluate<Code, kMixed>(call_.from_input[gate], memory_, unpacked, input, first, count,
                             values);
      ForLanes(count, [&](auto lanes, int32_t i) {
        StoreCode<decltype(lanes)>(sums + i, lanes.Load(values + i), 0);
      });
      Evaluate<Code, kMixed>(call_.from_hidden[gate], memory_, unpacked, hidden_, first, count,
                             values);
      if (gate == kCandidate && call_.reset_after) {
        ForLanes(count, [&, reset = Gate(kOutputGate) + first](auto lanes, int32_t i) {
          const auto value = lanes.template Saturate<int16_t>(lanes.Load(values + i));
          lanes.Store(values + i, lanes.MultiplyWords(lanes.Load(reset + i), value));
        });
      }
      ForLanes(count, [&](auto lanes, int32_t i) {
        const auto sum =
            lanes.template Saturate<int16_t>(lanes.Load(sums + i) + lanes.Load(values + i));
        StoreCode<decltype(lanes)>(sums + i, sum * gain, 0);
      });
    }
    if (gate == kCandidate) return Tanh(Gate(gate), call_.cells, kGateBits, Gate(gate));
    Logistic(Gate(gate), call_.cells, kGateBits);
  }

  [[gnu::noinline, gnu::flatten]] void ResetHidden() const {
    const int32_t zero_point = call_.zero_point;
    ForLanes(call_.cells, [=, to = hidden_, reset = Gate(kOutputGate)](auto lanes, int32_t i) {
      const auto value =
          lanes.MultiplyWords(lanes.Load(reset + i), lanes.Load(to + i) - zero_point);
      StoreCode<decltype(lanes)>(to + i, value, zero_point);
    });
  }

  [[gnu::noinline, gnu::flatten]] void UpdateState() const {
    const int16_t* admit = call_.first_gate == kInputGate ? Gate(kInputGate) : nullptr;
    const int16_t* forget = Gate(kForgetGate);
    const int16_t* candidate = Gate(kCandidate);
    const int32_t shift = 15 + call_.cell_bits;
    const CodeRange range = call_.cell_range;
    ForLanes(call_.cells, [=, state = state_](auto lanes, int32_t i) {
      const auto keep = lanes.Load(forget + i);
      const auto share = admit != nullptr ? lanes.Load(admit + i) : q15::kOne - keep;
      const auto value = ShiftRight(keep * lanes.Load(state + i), 15) +
                         ShiftRight(share * lanes.Load(candidate + i), shift);
      lanes.Store(state + i,
                  lanes.Min(lanes.Max(value, lanes.Splat(range.min)), lanes.Splat(range.max)));
    });
  }

  static constexpr int32_t kGateBits = ops::QuantizedCell::kGateBits;

  const RecurrentCall& call_;
  const CallMemory& memory_;
  Code* hidden_;
  int16_t* state_;
};

template <typename Code, bool kMixed>
void RunSteps(const RecurrentCall& call, const CallMemory& memory) {
  const int32_t features = call.from_input[kForgetGate].depth;
  for (int32_t item = 0; item < call.batch; ++item) {
    // The last two outputs hold the state while the steps run.
    const int32_t start = item * call.cells;
    Code* hidden = memory.Write<Code>(call.outputs[ops::kLastHidden]) + start;
    int16_t* state = memory.Write<int16_t>(call.outputs[ops::kLastCell]) + start;
    const Stepper<Code, kMixed> stepper(call, memory, hidden, state);
    std::copy_n(memory.Read<int16_t>(call.first_cell) + start, call.cells, state);
    if (call.gru) {
      stepper.UpdateHidden();
    } else {
      std::copy_n(memory.Read<Code>(call.first_hidden) + start, call.cells, hidden);
    }
    for (int32_t turn = 0; turn < call.steps; ++turn) {
      const int32_t row = call.first_row + item * call.item_rows + turn * call.step_rows;
      stepper.Step(memory.Read<Code>(call.sequence) + row * features);
      std::copy_n(hidden, call.cells, memory.Write<Code>(call.outputs[0]) + row * call.cells);
    }
  }
}

}  // namespace

bool RecurrentCall::Describe(const NodeView& node, RecurrentCall& call) {
  const TensorView data = node.input(ops::kSequence);
  const TensorView result = node.output(0);
  const ops::Recurrence shape = ops::ReadRecurrence(node);
  if (!data.is_quantized() || shape.peepholes || shape.normalized || shape.projected) return false;
  call.wide = data.type == DataType::kInt16;
  call.unpacked_bytes = 0;
  const auto describe = [&](const TensorView& codes, int weights, const TensorView& bias,
                            int32_t multiplier, Product& product) {
    const TensorView matrix = node.input(weights);
    if (!IsSupported(codes, matrix, bias, matrix.shape.last())) return false;
    product = Product::Of(codes, matrix, bias, &node.get(ops::kMultipliers)[2 * multiplier], true,
                          shape.cells, matrix.shape.last());
    product.wide_rounding = call.wide;
    call.unpacked_bytes =
        std::max(call.unpacked_bytes, static_cast<uint32_t>(product.unpacked_bytes()));
    return true;
  };
  for (int gate = shape.first_gate; gate < ops::kGateCount; ++gate) {
    if (!describe(data, ops::kInputWeights + gate, node.input(ops::kGateBiases + gate),
                  shape.InputMultiplier(gate), call.from_input[gate]) ||
        !describe(result, ops::kRecurrentWeights + gate,
                  node.input(gate == kCandidate ? ops::kCandidateRecurrentBias : -1),
                  shape.RecurrentMultiplier(gate), call.from_hidden[gate])) {
      return false;
    }
  }
  call.sequence = Source::Of(data);
  if (!shape.gru) call.first_hidden = Source::Of(node.input(ops::kFirstHidden));
  call.first_cell = Source::Of(node.input(ops::kFirstCell));
  for (int i = 0; i < 3; ++i) call.outputs[i] = node.output(i).id;
  call.steps = shape.steps;
  call.batch = shape.batch;
  call.cells = shape.cells;
  call.first_gate = shape.first_gate;
  call.first_row = shape.Row(0, 0);
  call.step_rows = shape.Row(1, 0) - call.first_row;
  call.item_rows = shape.Row(0, 1) - call.first_row;
  const ops::QuantizedCell cell = ops::ReadQuantizedCell(node);
  call.cell_bits = cell.cell_bits;
  call.gate_shift = cell.gate_shift;
  call.cell_range = cell.cell_limit == 0 ? RangeOf(DataType::kInt16)
                                         : CodeRange{-cell.cell_limit, cell.cell_limit};
  call.hidden = cell.hidden;
  call.zero_point = cell.output.zero_point;
  call.gru = shape.gru;
  call.reset_after = shape.reset_after;
  return cell.hidden.fraction >= 0;
}

void RecurrentCall::RunInt8(const CallMemory& memory) const {
  RunSteps<int8_t, false>(*this, memory);
}

void RecurrentCall::Run(const CallMemory& memory) const {
  if (IsBuilt(DataType::kInt16) && wide) return RunSteps<int16_t, true>(*this, memory);
  RunSteps<int8_t, true>(*this, memory);
}

}  // namespace octavo::small
