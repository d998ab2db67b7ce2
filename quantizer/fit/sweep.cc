#include "quantizer/fit/sweep.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "graph/compile/runner.h"

namespace octavo {

Sweep::Sweep(const Graph& graph, const SampleInputs& inputs, int threads)
    : graph_(graph), inputs_(inputs), threads_(threads), last_reads_(graph.tensors.size()) {
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const TensorId id : graph.nodes[i].inputs) {
      if (id != kNoTensor) last_reads_[Index(id)] = i;
    }
  }
}

std::vector<size_t> Sweep::SamplesThatFit(size_t bytes) const {
  std::vector<int64_t> held(graph_.nodes.size() + 1);  // At first, its changes from node to node.
  const auto hold = [&](const std::vector<TensorId>& ids, size_t from) {
    for (const TensorId id : ids) {
      if (last_reads_[Index(id)] < from) continue;
      held[from] += ByteSize(graph_[id].type, graph_[id].shape);
      held[last_reads_[Index(id)] + 1] -= ByteSize(graph_[id].type, graph_[id].shape);
    }
  };
  hold(graph_.inputs, 0);
  for (size_t i = 0; i < graph_.nodes.size(); ++i) hold(graph_.nodes[i].outputs, i + 1);
  std::partial_sum(held.begin(), held.end(), held.begin());

  // Powers of two, since each new lot of samples costs a model of all the nodes so far.
  std::vector<size_t> counts(held.size(), inputs_.size());
  for (size_t i = graph_.nodes.size(); i-- > 0;) {
    const size_t fit = std::max<size_t>(bytes / std::max<int64_t>(held[i], 1), 2);
    counts[i] = fit >= counts[i + 1] ? counts[i + 1] : std::bit_floor(fit);
  }
  return counts;
}

void Sweep::Run(size_t first_node, size_t end_node, size_t first_sample, size_t end_sample) {
  if (first_sample == end_sample) return;
  Graph part;
  part.axes = graph_.axes;
  std::vector<TensorId> inputs;  // By their ids in the whole graph.
  std::vector<TensorId> outputs;
  std::map<TensorId, TensorId> renamed = {{kNoTensor, kNoTensor}};
  for (size_t i = first_node; i < end_node; ++i) {
    if (graph_.nodes[i].outputs.empty()) continue;
    Node& node = part.nodes.emplace_back(graph_.nodes[i]);
    for (TensorId& id : node.inputs) {
      if (!renamed.contains(id)) {
        renamed[id] = part.AddTensor(graph_[id]);
        if (graph_[id].kind == TensorKind::kActivation) inputs.push_back(id);
      }
      id = renamed[id];
    }
    for (TensorId& id : node.outputs) {
      if (last_reads_[Index(id)] >= end_node) outputs.push_back(id);
      id = renamed[id] = part.AddTensor(graph_[id]);
    }
  }
  for (const TensorId id : inputs) part.inputs.push_back(renamed[id]);
  for (const TensorId id : outputs) part.outputs.push_back(renamed[id]);

  std::optional<Runner> runner;
  if (!outputs.empty())
    runner.emplace(Compile(part), RunOptions{.threads = threads_, .follow_data = false});
  for (size_t sample = first_sample; sample < end_sample; ++sample) {
    if (sample == values_.size()) {
      values_.emplace_back();
      std::vector<Bytes> read = inputs_.Read(sample, graph_);
      for (size_t i = 0; i < read.size(); ++i)
        values_[sample][graph_.inputs[i]] = std::move(read[i]);
    }
    std::map<TensorId, Bytes>& values = values_[sample];
    if (runner) {
      runner->SetExtents(inputs_.Extents(sample));
      runner->interpreter().ResetState();
    }
    for (size_t i = 0; runner && i < inputs.size(); ++i)
      std::ranges::copy(values.at(inputs[i]), runner->input(i).begin());
    std::erase_if(values,
                  [&](const auto& entry) { return last_reads_[Index(entry.first)] < end_node; });
    if (runner) runner->Invoke();
    for (size_t i = 0; i < outputs.size(); ++i) values[outputs[i]] = AsBytes(runner->output(i));
  }
}

void Sweep::RunUpTo(size_t index, size_t samples) {
  Run(std::exchange(next_, index), index, 0, values_.size());
  Run(0, index, values_.size(), samples);
}

}  // namespace octavo
