#include "quantizer/training/teacher.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "graph/ir/values.h"
#include "support/error.h"

namespace octavo::training {

Teacher::Teacher(const OwnedModel& model, const Graph& integer)
    : runner_(model, RunOptions{.observe = true}), by_step_(model->node_count()) {
  std::map<std::string_view, std::pair<int, TensorId>> by_source;
  for (int step = 0; step < model->node_count(); ++step) {
    const ModelNode node = model->node(step);
    for (const TensorId id : node.output_ids()) by_source[model->source(id)] = {step, id};
  }
  for (const Node& node : integer.nodes) {
    if (node.outputs.empty() || node.op->family->macs == nullptr) continue;
    const Tensor& result = integer[node.outputs[0]];
    const auto found = by_source.find(result.source.empty() ? result.name : result.source);
    if (found == by_source.end()) continue;
    const auto [step, id] = found->second;
    if (model->tensor(id).shape != result.shape || !model->source_gains(id).empty()) continue;
    by_step_[step].push_back({id, features_.size(), result.source_gains});
    features_.push_back(node.outputs[0]);
  }
}

void Teacher::FillTargets(Example& example, bool fresh) {
  const Model& model = runner_.model();
  Interpreter& interpreter = runner_.interpreter();
  runner_.ResizeInputs(example.shapes);
  example.extents = runner_.extents();
  if (fresh) interpreter.ResetState();
  for (size_t i = 0; i < example.inputs.size(); ++i)
    std::ranges::copy(example.inputs[i], runner_.input(i).begin());
  example.features.resize(features_.size());
  for (size_t step = 0; step < by_step_.size(); ++step) {
    ThrowIfFailed(interpreter.RunStep(step));
    for (const auto& [id, feature, gains] : by_step_[step]) {
      Floats& values = example.features[feature] = ToReal(model.tensor(id), interpreter.tensor(id));
      for (size_t first = 0; !gains.empty() && first < values.size(); first += gains.size()) {
        for (size_t c = 0; c < gains.size(); ++c) values[first + c] *= gains[c];
      }
    }
  }
  for (const TensorId id : model.outputs())
    example.outputs.push_back(ToReal(model.tensor(id), runner_.output(example.outputs.size())));
}

}  // namespace octavo::training
