// LSTM, GRU and RNN, as one fused node for each direction.

#include <algorithm>
#include <array>
#include <cmath>

#include "formats/onnx/conversions.h"
#include "formats/onnx/translators.h"
#include "graph/recurrent/build.h"
#include "support/text.h"

namespace octavo::onnx {
namespace {

enum Operand : uint8_t { kX, kW, kR, kB, kLengths, kInitialH, kInitialC, kP, kScales };
enum class Cell : uint8_t { kLstm, kGru, kPlain };
enum class Direction : uint8_t { kForward, kReverse, kBoth };

// Our gates, in ONNX's order.
Ints GatesOf(Cell cell) {
  if (cell == Cell::kPlain) return {ops::kCandidate};
  if (cell == Cell::kGru) return {ops::kForgetGate, ops::kOutputGate, ops::kCandidate};
  return {ops::kInputGate, ops::kOutputGate, ops::kForgetGate, ops::kCandidate};
}

class RecurrentTranslator {
 public:
  // `weights` are those of the input and of the state.
  RecurrentTranslator(NodeReader& node, Cell cell, std::array<TensorId, 2> weights)
      : node_(node),
        cell_(cell),
        weights_(weights),
        gates_(GatesOf(cell)),
        direction_(static_cast<Direction>(
            node.Choice("direction", {"forward", "reverse", "bidirectional"}))),
        directions_(direction_ == Direction::kBoth ? 2 : 1),
        batch_axis_(node.Int("layout", 0) == 0 ? 1 : 0),
        reset_after_(cell == Cell::kGru && node.Int("linear_before_reset", 0) != 0),
        cells_(node.shape(weights[1]).last()) {}

  void Run() {
    CheckOperands();
    const bool rectifies = ReadActivations();
    // The results have an axis of directions, which comes where the states have theirs.
    const int state_axis = 1 - batch_axis_;
    std::vector<TensorId> results[3];
    for (int32_t direction = 0; direction < directions_; ++direction) {
      const RecurrentOutputs outputs = rectifies ? Unroll(direction) : AddDirection(direction);
      const auto with_axis = [&](TensorId id, int axis) {
        return node_.Reshape(id, WithAxis(node_.dims(id), axis));
      };
      results[0].push_back(with_axis(outputs.sequence, state_axis + 1));
      results[1].push_back(with_axis(has_cell() ? outputs.hidden : outputs.cell, state_axis));
      results[2].push_back(with_axis(outputs.cell, state_axis));
    }
    for (size_t i = 0; i < (has_cell() ? 3 : 2); ++i)
      node_.SetOutput(node_.Concat(results[i], state_axis + (i == 0 ? 1 : 0)), i);
  }

 private:
  bool has_cell() const { return cell_ == Cell::kLstm; }

  TensorId Get(Operand operand) const {
    return operand == kW || operand == kR ? weights_[operand - kW] : node_.OptionalInput(operand);
  }

  void Expect(Operand operand, const Dims& shape) const {
    const TensorId id = Get(operand);
    if (id == kNoTensor || node_.dims(id).values() == shape.values()) return;
    throw Error("input {} has shape {}, expected {}", static_cast<int>(operand),
                ToString(node_.graph()[id].shape), ToString(Shape(shape.values())));
  }

  void CheckOperands() const {
    ThrowIfFailed(ops::CheckRank("the sequence", node_.graph().View(node_.Input(kX)), 3));
    const Dims x = node_.dims(node_.Input(kX));
    const int32_t rows = SaturateToInt32(std::ssize(gates_) * cells_);
    const Dims state = WithAxis({x[batch_axis_], cells_}, 1 - batch_axis_, directions_);
    node_.Require("hidden_size", cells_);
    Expect(kW, {directions_, rows, x[2]});
    Expect(kR, {directions_, rows, cells_});
    Expect(kB, {directions_, SaturateToInt32(2 * int64_t{rows})});
    Expect(kInitialH, state);
    if (has_cell()) {
      node_.Require("input_forget", 0);
      Expect(kInitialC, state);
      Expect(kP, {directions_, 3 * cells_});
    }
    const TensorId lengths = node_.OptionalInput(kLengths);
    if (lengths == kNoTensor) return;
    if (!IsFullLength(lengths, x[batch_axis_], x[1 - batch_axis_]))
      throw Error("sequences of different lengths are not supported");
  }

  // For an open batch, exporters repeat the one length.
  bool IsFullLength(TensorId lengths, const Dim& batch, const Dim& steps) const {
    const Graph& graph = node_.graph();
    const auto tiles = [&](const Node& own) {
      return own.op == &ops::kTile && own.outputs[0] == lengths;
    };
    const auto tile = std::ranges::find_if(graph.nodes, tiles);
    const Dims values =
        node_.Values(tile == graph.nodes.end() ? lengths : tile->inputs[0], "sequence_lens");
    return node_.dims(lengths) == Dims{batch} && std::ranges::count(values, steps) == values.rank();
  }

  // Whether it is an RNN with ReLU. All else must have the default activations.
  bool ReadActivations() const {
    const auto* names = node_.Find<std::vector<std::string>>("activations");
    if (names == nullptr || names->empty()) return false;
    const bool rectifies = cell_ == Cell::kPlain && ToLower(names->front()) == "relu";
    for (size_t i = 0; i < names->size(); ++i) {
      const bool is_gate = cell_ != Cell::kPlain && i % (has_cell() ? 3 : 2) == 0;
      if (ToLower((*names)[i]) != (is_gate ? "sigmoid" : (rectifies ? "relu" : "tanh")))
        throw Error("activation '{}' is not supported in place {}", (*names)[i], i);
    }
    return rectifies;
  }

  bool IsReversed(int32_t direction) const {
    return direction_ == Direction::kReverse || direction == 1;
  }

  // One gate's part of a parameter, or nothing if that is omitted.
  TensorId Block(Operand operand, int32_t direction, size_t index) const {
    const TensorId id = Get(operand);
    if (id == kNoTensor) return id;
    Dims ranges = WholeRanges(node_.rank(id));
    const int32_t first = static_cast<int32_t>(index) * cells_;
    std::ranges::copy(Ints{direction, direction + 1, 1, first, first + cells_}, ranges.begin());
    const TensorId block = node_.Slice(id, ranges);
    return node_.Reshape(block, WithoutAxis(node_.shape(block), 0));
  }

  TensorId State(Operand operand, int32_t direction) const {
    const TensorId id = Get(operand);
    return id == kNoTensor
               ? id
               : node_.Reshape(node_.Slice(id, 1 - batch_axis_, direction, direction + 1),
                               {-1, cells_});
  }

  RecurrentOutputs AddDirection(int32_t direction) const {
    RecurrentInputs inputs;
    inputs[ops::kSequence] = node_.Input(kX);
    inputs[has_cell() ? ops::kFirstHidden : ops::kFirstCell] = State(kInitialH, direction);
    if (has_cell()) inputs[ops::kFirstCell] = State(kInitialC, direction);
    for (size_t i = 0; i < gates_.size(); ++i) {
      const int gate = gates_[i];
      inputs[ops::kInputWeights + gate] = Block(kW, direction, i);
      inputs[ops::kRecurrentWeights + gate] = Block(kR, direction, i);
      if (has_cell() && gate != ops::kCandidate)
        inputs[ops::kPeepholes + gate] = Block(kP, direction, i);
      TensorId& bias = inputs[ops::kGateBiases + gate] = Block(kB, direction, i);
      const TensorId recurrent_bias = Block(kB, direction, gates_.size() + i);
      if (reset_after_ && gate == ops::kCandidate) {
        inputs[ops::kCandidateRecurrentBias] = recurrent_bias;
      } else if (bias != kNoTensor) {
        bias = node_.Add(ops::kAdd, {bias, recurrent_bias});
      }
    }
    if (cell_ == Cell::kPlain) AddIdleGates(inputs);
    Attributes attributes;
    if (batch_axis_ == 1) attributes.Set(ops::kTimeMajor, true);
    if (IsReversed(direction)) attributes.Set(ops::kReverse, true);
    if (reset_after_) attributes.Set(ops::kResetAfter, true);
    return AddRecurrent(node_, has_cell() ? ops::kLstm : ops::kGru, inputs, attributes);
  }

  // An RNN is a GRU whose update gate is always shut, and whose reset gate is always open.
  void AddIdleGates(RecurrentInputs& inputs) const {
    constexpr float kSaturated = 20;  // The logistic is then within 3e-9 of its limit.
    const TensorId zero = node_.Constant({}, {0});
    for (const int gate : {ops::kForgetGate, ops::kOutputGate}) {
      for (const int kind : {ops::kInputWeights, ops::kRecurrentWeights})
        inputs[kind + gate] = node_.BroadcastTo(zero, node_.dims(inputs[kind + ops::kCandidate]));
      inputs[ops::kGateBiases + gate] = node_.Constant(
          {cells_}, Floats(cells_, gate == ops::kForgetGate ? -kSaturated : kSaturated));
    }
  }

  // No fused node has a ReLU, so each step is a layer.
  RecurrentOutputs Unroll(int32_t direction) const {
    const int time = 1 - batch_axis_;
    const Attributes keep = {{ops::kKeepDims, true}};
    Value sums(node_,
               node_.Add(ops::kFullyConnected, {node_.Input(kX), Block(kW, direction, 0)}, keep));
    if (const TensorId bias = Block(kB, direction, 0); bias != kNoTensor)
      sums = sums + (sums.Like(bias) + Block(kB, direction, 1));
    const TensorId weights = Block(kR, direction, 0);
    const int32_t steps = sums.dims()[time].fixed();
    TensorId state = State(kInitialH, direction);
    std::vector<TensorId> sequence;
    for (int32_t i = 0; i < steps; ++i) {
      const Value own = sums.At(time, IsReversed(direction) ? steps - 1 - i : i);
      Value step = own.Reshape(WithoutAxis(own.dims(), time));
      if (state != kNoTensor) step = step + node_.Add(ops::kFullyConnected, {state, weights}, keep);
      state = step.Clip(0, INFINITY);
      sequence.push_back(node_.Reshape(state, own.dims()));
      node_.Charge();
    }
    if (IsReversed(direction)) std::ranges::reverse(sequence);
    return {node_.Concat(sequence, time), state, state};
  }

  NodeReader& node_;
  Cell cell_;
  std::array<TensorId, 2> weights_;
  Ints gates_;
  Direction direction_;
  int32_t directions_;
  int batch_axis_;
  bool reset_after_;
  int32_t cells_;
};

template <Cell kCell>
void Translate(NodeReader& node) {
  RecurrentTranslator(node, kCell, {node.Input(kW), node.Input(kR)}).Run();
}

// Its weights are transposed codes, with a scale for each direction or for each of its columns. As
// in other dynamic layers, the input is left unrounded.
void TranslateDynamicLstm(NodeReader& node) {
  std::array<TensorId, 2> weights{};
  for (size_t i = 0; i < weights.size(); ++i) {
    const Value codes(node, node.Input(kW + i));
    ThrowIfFailed(ops::CheckRank("a weight", node.graph().View(codes), 3));
    const Dims shape = {codes.dims()[0], 1, -1};
    const Scaling given = ReadScaling(node, kScales + 2 * i);
    if (given.zero == kNoTensor) throw Error("a zero point is missing");
    const Value steps = codes.Cast(DataType::kFloat32) -
                        node.Cast(node.Reshape(given.zero, shape), DataType::kFloat32);
    weights[i] = (steps * node.Reshape(given.scale, shape)).Transpose({0, 2, 1});
  }
  RecurrentTranslator(node, Cell::kLstm, weights).Run();
}

}  // namespace

Translators RecurrentTranslators() {
  return {{"GRU", Translate<Cell::kGru>},
          {"LSTM", Translate<Cell::kLstm>},
          {"RNN", Translate<Cell::kPlain>},
          {"com.microsoft.DynamicQuantizeLSTM", TranslateDynamicLstm}};
}

}  // namespace octavo::onnx
