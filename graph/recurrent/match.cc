#include "graph/recurrent/match.h"

#include <algorithm>

#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "runtime/ops/all.h"

namespace octavo {
namespace {

// A tensor [batch, rows] as a sum of matrices times other tensors, and a bias.
struct Affine {
  int32_t rows = 0;
  std::map<TensorId, Floats> matrices = {};
  Floats bias = {};
};

void Accumulate(Floats& total, const Floats& part) {
  total.resize(part.size());
  std::ranges::transform(total, part, total.begin(), std::plus());
}

class Matcher {
 public:
  Matcher(Graph& graph, int32_t turn) : graph_(graph), editor_(graph), turn_(turn) {}

  std::optional<LoopStep> Match() {
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      if (graph_[graph_.inputs[i]].shape.rank() != 2 ||
          graph_[graph_.inputs[i]].type != DataType::kFloat32)
        continue;
      step_ = {};
      step_.hidden = i;
      if ((MatchLstm() || MatchGru()) && MatchResults()) return step_;
    }
    return {};
  }

 private:
  // A node of `op` that does nothing else.
  const Node* Made(TensorId id, const Operator& op) const {
    const Node* node = id == kNoTensor ? nullptr : editor_.Producer(id, op);
    return node != nullptr && !editor_.View(*node).has(ops::kClamp) ? node : nullptr;
  }
  TensorId Through(TensorId id, const Operator& op) const {
    return Made(id, op) == nullptr ? kNoTensor : Made(id, op)->inputs[0];
  }
  TensorId Unreshaped(TensorId id) const {
    while (Made(id, ops::kReshape) != nullptr) id = Through(id, ops::kReshape);
    return id;
  }
  // Whether `test` holds for the operands of `op`, in either order.
  template <typename Test>
  bool Either(TensorId id, const Operator& op, const Test& test) const {
    return InEitherOrder(Made(id, op), test);
  }

  std::optional<Affine> AsAffine(TensorId id, int depth = 0) const {
    if (id == kNoTensor || depth > 8) return {};
    const int32_t rows = graph_[id].shape.last();
    if (IsFloatConstant(graph_, id) && graph_[id].shape.elements() == rows) {
      return Affine{
          rows, {}, Floats(graph_[id].values<float>().begin(), graph_[id].values<float>().end())};
    }
    if (graph_[id].shape.rank() != 2) return {};
    if (const Node* node = Made(id, ops::kFullyConnected);
        node != nullptr && graph_[node->inputs[ops::kFilter]].is_constant()) {
      const LayerWeights weights(graph_, *node);
      const TensorId bias = InputOf(*node, ops::kBias);
      if (bias != kNoTensor && !IsFloatConstant(graph_, bias)) return {};
      return Affine{rows, {{Unreshaped(node->inputs[0]), weights.filter}}, weights.bias};
    }
    if (const Node* node = Made(id, ops::kAdd)) {
      std::optional<Affine> sum = AsAffine(node->inputs[0], depth + 1);
      const std::optional<Affine> other = AsAffine(node->inputs[ops::kRight], depth + 1);
      if (!sum || !other || sum->rows != rows || other->rows != rows) return {};
      for (const auto& [source, matrix] : other->matrices)
        Accumulate(sum->matrices[source], matrix);
      Accumulate(sum->bias, other->bias);
      return sum;
    }
    const Node* node = Made(id, ops::kSlice);
    std::optional<Affine> whole =
        node == nullptr ? std::nullopt : AsAffine(node->inputs[0], depth + 1);
    if (!whole) return {};
    const auto ranges = editor_.View(*node).get(ops::kRanges);
    const ops::SliceAxis items(graph_[node->inputs[0]].shape[0], ranges[0], ranges[1], ranges[2]);
    const ops::SliceAxis taken(whole->rows, ranges[3], ranges[4], ranges[5]);
    if (items.count != graph_[node->inputs[0]].shape[0] || items.step != 1 || taken.step != 1)
      return {};
    const auto cut = [&](Floats& values) {
      const auto width = std::ssize(values) / whole->rows;
      values = Floats(values.begin() + taken.first * width,
                      values.begin() + (taken.first + rows) * width);
    };
    for (auto& [source, matrix] : whole->matrices) cut(matrix);
    cut(whole->bias);
    whole->rows = rows;
    return whole;
  }

  // Whether the tensor is this turn's row of one of the loop's values, which is then the sequence.
  bool IsStepInput(TensorId id) {
    const Node* gather = Made(id, ops::kGather);
    if (gather == nullptr || editor_.View(*gather).get(ops::kAxis) != 0 ||
        !graph_[gather->inputs[ops::kIndices]].is_constant() ||
        Builder(graph_, "").Numbers(gather->inputs[ops::kIndices], "index") !=
            std::vector<double>{1.0 * turn_}) {
      return false;
    }
    const auto found = std::ranges::find(graph_.inputs, gather->inputs[0]);
    if (found == graph_.inputs.end() || graph_[*found].shape.rank() != 3 ||
        (sequence_ != kNoTensor && sequence_ != *found))
      return false;
    sequence_ = *found;
    step_.sequence = found - graph_.inputs.begin();
    return true;
  }

  // Takes `sum` as the gate's products with the step's input and with `hidden`, where those are
  // wanted.
  bool TakeGate(int gate, TensorId sum, bool with_input, TensorId hidden, int bias) {
    const std::optional<Affine> affine = AsAffine(sum);
    if (!affine ||
        std::ssize(affine->matrices) != (with_input ? 1 : 0) + (hidden != kNoTensor ? 1 : 0))
      return false;
    if (hidden != kNoTensor && !affine->matrices.contains(hidden)) return false;
    for (const auto& [source, matrix] : affine->matrices) {
      if (source != hidden && !IsStepInput(source)) return false;
      step_.parameters[(source == hidden ? ops::kRecurrentWeights : ops::kInputWeights) + gate] = {
          {affine->rows, static_cast<int32_t>(matrix.size()) / affine->rows}, matrix};
    }
    step_.parameters[bias] = {{affine->rows}, affine->bias};
    return true;
  }
  bool TakeGate(int gate, TensorId activated, TensorId hidden) {
    return TakeGate(gate, Through(activated, gate == ops::kCandidate ? ops::kTanh : ops::kLogistic),
                    true, hidden, ops::kGateBiases + gate);
  }

  bool MatchLstm() {
    const TensorId hidden = graph_.inputs[step_.hidden];
    return Either(graph_.outputs[step_.hidden], ops::kMul, [&](TensorId output, TensorId squashed) {
      const auto found = std::ranges::find(graph_.outputs, Through(squashed, ops::kTanh));
      if (found == graph_.outputs.end() || !TakeGate(ops::kOutputGate, output, hidden))
        return false;
      step_.cell = found - graph_.outputs.begin();
      return Either(*found, ops::kAdd, [&](TensorId kept, TensorId admitted) {
        return Either(kept, ops::kMul,
                      [&](TensorId forget, TensorId cell) {
                        return cell == graph_.inputs[step_.cell] &&
                               TakeGate(ops::kForgetGate, forget, hidden);
                      }) &&
               Either(admitted, ops::kMul, [&](TensorId input, TensorId candidate) {
                 return TakeGate(ops::kInputGate, input, hidden) &&
                        TakeGate(ops::kCandidate, candidate, hidden);
               });
      });
    });
  }

  bool TakeGruCandidate(TensorId candidate, TensorId state) {
    const TensorId sum = Through(candidate, ops::kTanh);
    step_.reset_after = Either(sum, ops::kAdd, [&](TensorId from_input, TensorId gated) {
      return Either(gated, ops::kMul, [&](TensorId reset, TensorId from_state) {
        return TakeGate(ops::kOutputGate, reset, state) &&
               TakeGate(ops::kCandidate, from_input, true, kNoTensor,
                        ops::kGateBiases + ops::kCandidate) &&
               TakeGate(ops::kCandidate, from_state, false, state, ops::kCandidateRecurrentBias);
      });
    });
    if (step_.reset_after) return true;
    return std::ranges::any_of(AsAffine(sum).value_or(Affine()).matrices, [&](const auto& term) {
      return Either(term.first, ops::kMul, [&](TensorId reset, TensorId other) {
        return other == state && TakeGate(ops::kOutputGate, reset, state) &&
               TakeGate(ops::kCandidate, candidate, term.first);
      });
    });
  }

  bool IsOneLess(TensorId id, TensorId gate) const {
    const Node* node = Made(id, ops::kSub);
    return node != nullptr && node->inputs[ops::kRight] == gate &&
           IsFloatConstant(graph_, node->inputs[0]) &&
           std::ranges::all_of(graph_[node->inputs[0]].values<float>(),
                               [](float value) { return value == 1; });
  }

  bool MatchGru() {
    const TensorId state = graph_.inputs[step_.hidden];
    step_.parameters.clear();
    step_.cell = step_.hidden;
    step_.gru =
        Either(graph_.outputs[step_.hidden], ops::kAdd, [&](TensorId kept, TensorId admitted) {
          return Either(kept, ops::kMul, [&](TensorId update, TensorId other) {
            return other == state && TakeGate(ops::kForgetGate, update, state) &&
                   Either(admitted, ops::kMul, [&](TensorId rest, TensorId candidate) {
                     return IsOneLess(rest, update) && TakeGruCandidate(candidate, state);
                   });
          });
        });
    return step_.gru;
  }

  // Rows before the turn's, the hidden value, and the rows after it.
  bool IsSequence(TensorId before, TensorId after) const {
    const Node* concat = Made(Unreshaped(after), ops::kConcat);
    if (concat == nullptr || editor_.View(*concat).get(ops::kAxis) != 0 ||
        graph_[before].shape != graph_[after].shape ||
        graph_[before].shape[0] != graph_[sequence_].shape[0]) {
      return false;
    }
    int32_t row = 0;
    int written = 0;
    for (const TensorId part : concat->inputs) {
      if (row == turn_ && Unreshaped(part) == graph_.outputs[step_.hidden] &&
          graph_[part].shape[0] == 1) {
        ++written;
      } else if (const Node* slice = Made(part, ops::kSlice);
                 slice == nullptr || slice->inputs[0] != before ||
                 ops::ReadWalk(editor_.View(*slice)).RowStart(0) !=
                     row * ops::StrideOf(graph_[before].shape, 0)) {
        return false;
      }
      row += graph_[part].shape[0];
    }
    return written == 1;
  }

  bool MatchResults() {
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      const TensorId before = graph_.inputs[i];
      const TensorId after = graph_.outputs[i];
      if (graph_[before].is_constant() && graph_[after].is_constant() && after != before) {
        const Builder builder(graph_, "");
        if (builder.Numbers(after, "counter") !=
            std::vector{builder.Numbers(before, "counter")[0] + 1})
          return false;
        step_.results.push_back(LoopResult::kCounter);
      } else if (after == before) {
        step_.results.push_back(LoopResult::kUnchanged);
      } else if (i == step_.cell) {
        step_.results.push_back(LoopResult::kCell);
      } else if (Unreshaped(after) == graph_.outputs[step_.hidden]) {
        step_.results.push_back(LoopResult::kHidden);
      } else if (IsSequence(before, after)) {
        step_.results.push_back(LoopResult::kSequence);
      } else {
        return false;
      }
    }
    return step_.results[step_.sequence] == LoopResult::kUnchanged;
  }

  Graph& graph_;
  Editor editor_;
  int32_t turn_;
  TensorId sequence_ = kNoTensor;
  LoopStep step_;
};

}  // namespace

std::optional<LoopStep> MatchLoopStep(Graph& graph, int32_t turn) {
  return Matcher(graph, turn).Match();
}

}  // namespace octavo
