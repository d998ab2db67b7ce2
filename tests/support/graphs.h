// Building small graphs and running them.
//
//   Graph graph;
//   const TensorId x = AddInput(graph, {.name = "x", .shape = {1, 2}});
//   const TensorId y = AddConstant(graph, {.name = "y", .shape = {2}}, Floats{10, 20});
//   graph.outputs = {AddNode(graph, ops::kAdd, {x, y}, {.name = "sum"})};
//   CHECK(Evaluate<float>(graph, Floats{1, 2}) == Floats{11, 22});

#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "graph/compile/runner.h"
#include "graph/ir/graph.h"

namespace octavo::testing {

template <typename T>
Bytes ToBytes(const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

template <typename T>
std::vector<T> FromBytes(std::span<const std::byte> bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  std::ranges::copy(bytes, std::as_writable_bytes(std::span(values)).begin());
  return values;
}

// Uniform in [low, high), and the same on every machine.
Floats RandomFloats(size_t count, uint32_t seed, float low = -1, float high = 1);

TensorId AddInput(Graph& graph, Tensor tensor);

template <typename T>
TensorId AddConstant(Graph& graph, Tensor tensor, const std::vector<T>& values) {
  tensor.kind = TensorKind::kConstant;
  tensor.data = MakeData(values);
  return graph.AddTensor(std::move(tensor));
}

// Appends a lowered node named after its one output, whose shape is inferred.
TensorId AddNode(Graph& graph, const Operator& op, std::vector<TensorId> inputs, Tensor output,
                 Attributes attributes = {});

// Runs once, and gives each output's stored elements.
std::vector<Bytes> Invoke(Runner& runner, const std::vector<Bytes>& inputs);
std::vector<Bytes> RunGraph(const Graph& graph, const std::vector<Bytes>& inputs,
                            const RunOptions& options = {.backend = "reference"});

// The first output, on the reference back end.
template <typename Output, typename... Inputs>
std::vector<Output> Evaluate(const Graph& graph, const std::vector<Inputs>&... inputs) {
  return FromBytes<Output>(RunGraph(graph, {ToBytes(inputs)...}).at(0));
}

}  // namespace octavo::testing
