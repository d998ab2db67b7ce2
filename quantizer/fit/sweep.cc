#include "quantizer/fit/sweep.h"

#include <algorithm>

#include "graph/compile/runner.h"

namespace octavo {

Sweep::Sweep(const Graph& graph, std::vector<Values> inputs, int threads)
    : graph_(graph),
      samples_(inputs.empty() ? 1 : inputs[0].size()),
      threads_(threads),
      last_reads_(graph.tensors.size()) {
  for (size_t i = 0; i < inputs.size(); ++i) values_[graph.inputs[i]] = std::move(inputs[i]);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const TensorId id : graph.nodes[i].inputs) {
      if (id != kNoTensor) last_reads_[Index(id)] = i;
    }
  }
}

void Sweep::RunUpTo(size_t index) {
  for (; next_ < index; ++next_) {
    const Node& node = graph_.nodes[next_];
    if (node.outputs.empty()) continue;
    std::vector<TensorId> inputs;
    for (const TensorId id : node.inputs) {
      if (values_.contains(id) && std::ranges::count(inputs, id) == 0) inputs.push_back(id);
    }
    Runner runner(Compile(IsolateNode(graph_, node)), RunOptions{.threads = threads_});
    for (size_t sample = 0; sample < samples_; ++sample) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        Bytes& stored = values_[inputs[i]][sample];
        std::ranges::copy(stored, runner.input(i).begin());
        if (last_reads_[Index(inputs[i])] == next_) stored = Bytes();
      }
      runner.Invoke();
      for (size_t i = 0; i < node.outputs.size(); ++i)
        values_[node.outputs[i]].push_back(AsBytes(runner.output(i)));
    }
  }
}

}  // namespace octavo
