// LSTM and GRU, as one fused node for each direction.

#include <algorithm>

#include "formats/onnx/translators.h"
#include "graph/recurrent/build.h"
#include "support/text.h"

namespace octavo::onnx {
namespace {

enum Operand : uint8_t { kX, kW, kR, kB, kLengths, kInitialH, kInitialC, kP };
enum class Direction : uint8_t { kForward, kReverse, kBoth };

class RecurrentTranslator {
 public:
  RecurrentTranslator(NodeReader& node, bool gru)
      : node_(node),
        gru_(gru),
        // Our gates, in ONNX's order.
        gates_(gru ? Ints{ops::kForgetGate, ops::kOutputGate, ops::kCandidate}
                   : Ints{ops::kInputGate, ops::kOutputGate, ops::kForgetGate, ops::kCandidate}),
        direction_(static_cast<Direction>(
            node.Choice("direction", {"forward", "reverse", "bidirectional"}))),
        directions_(direction_ == Direction::kBoth ? 2 : 1),
        batch_axis_(node.Int("layout", 0) == 0 ? 1 : 0),
        reset_after_(gru && node.Int("linear_before_reset", 0) != 0),
        cells_(node.shape(node.Input(kR)).last()) {}

  void Run() {
    CheckOperands();
    CheckActivations();
    // The results have an axis of directions, which comes where the states have theirs.
    const int state_axis = 1 - batch_axis_;
    std::vector<TensorId> results[3];
    for (int32_t direction = 0; direction < directions_; ++direction) {
      const RecurrentOutputs outputs = AddDirection(direction);
      const auto with_axis = [&](TensorId id, int axis) {
        return node_.Reshape(id, WithAxis(node_.dims(id), axis));
      };
      results[0].push_back(with_axis(outputs.sequence, state_axis + 1));
      results[1].push_back(with_axis(gru_ ? outputs.cell : outputs.hidden, state_axis));
      results[2].push_back(with_axis(outputs.cell, state_axis));
    }
    for (size_t i = 0; i < (gru_ ? 2 : 3); ++i)
      node_.SetOutput(node_.Concat(results[i], state_axis + (i == 0 ? 1 : 0)), i);
  }

 private:
  void Expect(Operand operand, const Dims& shape) const {
    const TensorId id = node_.OptionalInput(operand);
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
    node_.Input(kW);
    Expect(kW, {directions_, rows, x[2]});
    Expect(kR, {directions_, rows, cells_});
    Expect(kB, {directions_, SaturateToInt32(2 * int64_t{rows})});
    Expect(kInitialH, state);
    if (!gru_) {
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

  void CheckActivations() const {
    const auto* names = node_.Find<std::vector<std::string>>("activations");
    for (size_t i = 0; names != nullptr && i < names->size(); ++i) {
      if (ToLower((*names)[i]) != (i % (gru_ ? 2 : 3) == 0 ? "sigmoid" : "tanh")) {
        throw Error("activation '{}' is not supported in place {}", (*names)[i], i);
      }
    }
  }

  // One gate's part of a parameter, or nothing if that is omitted.
  TensorId Block(Operand operand, int32_t direction, size_t index) const {
    const TensorId id = node_.OptionalInput(operand);
    if (id == kNoTensor) return id;
    Dims ranges = WholeRanges(node_.rank(id));
    const int32_t first = static_cast<int32_t>(index) * cells_;
    std::ranges::copy(Ints{direction, direction + 1, 1, first, first + cells_}, ranges.begin());
    const TensorId block = node_.Slice(id, ranges);
    return node_.Reshape(block, WithoutAxis(node_.shape(block), 0));
  }

  TensorId State(Operand operand, int32_t direction) const {
    const TensorId id = node_.OptionalInput(operand);
    return id == kNoTensor
               ? id
               : node_.Reshape(node_.Slice(id, 1 - batch_axis_, direction, direction + 1),
                               {-1, cells_});
  }

  RecurrentOutputs AddDirection(int32_t direction) const {
    RecurrentInputs inputs;
    inputs[ops::kSequence] = node_.Input(kX);
    inputs[gru_ ? ops::kFirstCell : ops::kFirstHidden] = State(kInitialH, direction);
    if (!gru_) inputs[ops::kFirstCell] = State(kInitialC, direction);
    for (size_t i = 0; i < gates_.size(); ++i) {
      const int gate = gates_[i];
      inputs[ops::kInputWeights + gate] = Block(kW, direction, i);
      inputs[ops::kRecurrentWeights + gate] = Block(kR, direction, i);
      if (!gru_ && gate != ops::kCandidate)
        inputs[ops::kPeepholes + gate] = Block(kP, direction, i);
      TensorId& bias = inputs[ops::kGateBiases + gate] = Block(kB, direction, i);
      const TensorId recurrent_bias = Block(kB, direction, gates_.size() + i);
      if (reset_after_ && gate == ops::kCandidate) {
        inputs[ops::kCandidateRecurrentBias] = recurrent_bias;
      } else if (bias != kNoTensor) {
        bias = node_.Add(ops::kAdd, {bias, recurrent_bias});
      }
    }
    Attributes attributes;
    if (batch_axis_ == 1) attributes.Set(ops::kTimeMajor, true);
    if (direction_ == Direction::kReverse || direction == 1) attributes.Set(ops::kReverse, true);
    if (reset_after_) attributes.Set(ops::kResetAfter, true);
    return AddRecurrent(node_, gru_ ? ops::kGru : ops::kLstm, inputs, attributes);
  }

  NodeReader& node_;
  bool gru_;
  Ints gates_;
  Direction direction_;
  int32_t directions_;
  int batch_axis_;
  bool reset_after_;
  int32_t cells_;
};

}  // namespace

Translators RecurrentTranslators() {
  return {{"GRU", [](NodeReader& node) { RecurrentTranslator(node, /*gru=*/true).Run(); }},
          {"LSTM", [](NodeReader& node) { RecurrentTranslator(node, /*gru=*/false).Run(); }}};
}

}  // namespace octavo::onnx
