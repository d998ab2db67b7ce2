#include "tests/support/graphs.h"

#include <random>

#include "graph/ir/check.h"
#include "graph/lowering/lower.h"
#include "support/error.h"

namespace octavo::testing {

Floats RandomFloats(size_t count, uint32_t seed, float low, float high) {
  std::mt19937 random(seed);
  Floats values(count);
  for (float& value : values) {
    value = low + (high - low) * static_cast<float>(random() >> 8) * 0x1p-24F;
  }
  return values;
}

TensorId AddInput(Graph& graph, Tensor tensor) {
  return graph.inputs.emplace_back(graph.AddTensor(std::move(tensor)));
}

TensorId AddNode(Graph& graph, const Operator& op, std::vector<TensorId> inputs, Tensor output,
                 Attributes attributes) {
  const TensorId id = graph.AddTensor(std::move(output));
  Node node{graph[id].name, &op, std::move(inputs), {id}, std::move(attributes)};
  InferShapes(graph, node);
  Lower(graph, node);
  graph.nodes.push_back(std::move(node));
  return id;
}

std::vector<Bytes> Invoke(Runner& runner, const std::vector<Bytes>& inputs) {
  for (size_t i = 0; i < runner.model().inputs().size(); ++i) {
    if (inputs.at(i).size() != runner.input(i).size()) {
      throw Error("input {} has {} bytes, not {}", i, runner.input(i).size(), inputs[i].size());
    }
    std::ranges::copy(inputs[i], runner.input(i).begin());
  }
  runner.Invoke();
  std::vector<Bytes> outputs;
  for (size_t i = 0; i < runner.model().outputs().size(); ++i) {
    outputs.emplace_back(runner.output(i).begin(), runner.output(i).end());
  }
  return outputs;
}

std::vector<Bytes> RunGraph(const Graph& graph, const std::vector<Bytes>& inputs,
                            const RunOptions& options) {
  Runner runner(Compile(graph), options);
  return Invoke(runner, inputs);
}

}  // namespace octavo::testing
