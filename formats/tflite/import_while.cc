// A WHILE whose trip count is constant. The loops that Keras writes for LSTM and GRU become fused
// nodes, and any other is unrolled.

#include <algorithm>
#include <optional>

#include "formats/tflite/translators.h"
#include "graph/edit/editor.h"
#include "graph/recurrent/match.h"
#include "runtime/ops/all.h"

namespace octavo::tflite {
namespace {

bool Continues(Importer& importer, const WhileOptions& options,
               const std::vector<TensorId>& values) {
  const std::vector<TensorId> results = importer.Inline(options.cond_subgraph_index(), values);
  if (results.size() != 1) throw Error("its condition has {} outputs", results.size());
  return Builder(importer.graph, "").Numbers(results[0], "condition") != std::vector<double>{0};
}

bool IsCounter(const octavo::Tensor& tensor) {
  return tensor.is_constant() && tensor.type == DataType::kInt32 && tensor.shape.elements() == 1;
}

// The loop in a graph of its own, where every value but the counters is an input.
class Trial {
 public:
  explicit Trial(OperatorReader& reader)
      : options_(reader.options<WhileOptions>()), importer_{reader.importer().source} {
    importer_.depth = reader.importer().depth;
    for (const TensorId id : reader.inputs()) {
      octavo::Tensor tensor = reader.graph()[id];
      if (!IsCounter(tensor))
        tensor = {tensor.name, tensor.type, tensor.shape, tensor.quantization};
      values_.push_back(importer_.graph.AddTensor(tensor));
    }
  }

  // The recurrence that every turn of the loop is a step of.
  std::optional<LoopStep> Match() {
    Graph& graph = importer_.graph;
    std::optional<LoopStep> first;
    int32_t turn = 0;
    for (; Continues(importer_, options_, values_); ++turn) {
      graph.nodes.clear();
      graph.inputs = values_;
      graph.outputs = importer_.Inline(options_.body_subgraph_index(), values_);
      if (graph.outputs.size() != values_.size()) return {};
      const std::optional<LoopStep> step = MatchLoopStep(graph, turn);
      if (!step || (first && !(*step == *first))) return {};
      first = step;
      for (size_t i = 0; i < values_.size(); ++i) {
        if (graph[values_[i]].is_constant()) values_[i] = graph.outputs[i];
      }
    }
    return first && turn == graph[values_[first->sequence]].shape[0] ? first : std::nullopt;
  }

 private:
  const WhileOptions& options_;
  Importer importer_;
  std::vector<TensorId> values_;
};

void Fuse(OperatorReader& reader, const LoopStep& step) {
  RecurrentInputs inputs;
  inputs[ops::kSequence] = reader.input(step.sequence);
  inputs[ops::kFirstCell] = reader.input(step.cell);
  if (!step.gru) inputs[ops::kFirstHidden] = reader.input(step.hidden);
  for (const auto& [operand, parameter] : step.parameters)
    inputs[operand] = reader.Constant(parameter.first, parameter.second);
  Attributes attributes{{ops::kTimeMajor, true}};
  if (step.reset_after) attributes.Set(ops::kResetAfter, true);
  const RecurrentOutputs results =
      AddRecurrent(reader, step.gru ? ops::kGru : ops::kLstm, inputs, attributes);
  for (size_t i = 0; i < step.results.size(); ++i) {
    const TensorId input = reader.input(i);
    switch (step.results[i]) {
      case LoopResult::kCounter:
        reader.ConstantLike(
            input, reader.shape(input),
            {reader.Numbers(input, "counter")[0] + reader.shape(results.sequence)[0]},
            reader.output(i));
        break;
      case LoopResult::kUnchanged: reader.Copy(input, reader.output(i)); break;
      case LoopResult::kSequence: reader.Copy(results.sequence, reader.output(i)); break;
      case LoopResult::kHidden:
        reader.Reshape(results.hidden, reader.shape(input), reader.output(i));
        break;
      case LoopResult::kCell:
        reader.Reshape(results.cell, reader.shape(input), reader.output(i));
        break;
    }
  }
}

}  // namespace

void TranslateWhile(OperatorReader& reader) {
  const auto& options = reader.options<WhileOptions>();
  if (std::ranges::count(reader.inputs(), kNoTensor) > 0) throw Error("an input is missing");
  if (const std::optional<LoopStep> step = Trial(reader).Match()) return Fuse(reader, *step);
  Importer& importer = reader.importer();
  std::vector<TensorId> values = reader.inputs();
  constexpr int kMaxTurns = 10'000;
  for (int turn = 0; Continues(importer, options, values); ++turn) {
    if (turn == kMaxTurns)
      throw Error("the loop exceeds the limit of {} turns to unroll", kMaxTurns);
    values = importer.Inline(options.body_subgraph_index(), values);
  }
  for (size_t i = 0; i < values.size(); ++i) reader.Copy(values[i], reader.output(i));
}

}  // namespace octavo::tflite
