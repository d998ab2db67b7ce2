#include "graph/passes/decoder_steps.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "graph/passes/decoder.h"
#include "support/error.h"

namespace octavo::decoder {

Flow::Flow(const Graph& graph)
    : dependences_(graph.tensors.size()), writers_(graph.tensors.size(), -1) {
  for (const TensorId id : graph.inputs) dependences_[Index(id)] = Dependence::kTokens;
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    const Node& node = graph.nodes[i];
    Dependence own = node.attributes.is_open() ? Dependence::kLength : Dependence::kNothing;
    for (const TensorId id : node.inputs) own = std::max(own, (*this)[id]);
    for (const TensorId id : node.outputs) {
      dependences_[Index(id)] = own;
      writers_[Index(id)] = i;
    }
  }
}

Dependence Flow::operator[](TensorId id) const {
  return id == kNoTensor ? Dependence::kNothing : dependences_[Index(id)];
}

std::vector<TensorId> Flow::TokenInputs(const Node& node) const {
  std::vector<TensorId> found;
  for (const TensorId id : node.inputs) {
    if (HasTokens(id) && std::ranges::count(found, id) == 0) found.push_back(id);
  }
  return found;
}

int OnlyOpenAxis(const Dims& dims) {
  if (std::ranges::count_if(dims, &Dim::is_open) != 1) return -1;
  return static_cast<int>(std::ranges::find_if(dims, &Dim::is_open) - dims.begin());
}

Graph Subgraph(const Graph& graph, std::vector<TensorId> inputs, std::vector<TensorId> outputs) {
  Graph part;
  part.tensors = graph.tensors;
  part.axes = graph.axes;
  std::set<TensorId> needed(outputs.begin(), outputs.end());
  const auto is_needed = [&](TensorId id) {
    return needed.contains(id) && std::ranges::count(inputs, id) == 0;
  };
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(node.outputs, is_needed)) continue;
    part.nodes.push_back(node);
    needed.insert(node.inputs.begin(), node.inputs.end());
  }
  std::ranges::reverse(part.nodes);
  part.inputs = std::move(inputs);
  part.outputs = std::move(outputs);
  return part;
}

int32_t LongestThat(int32_t limit, const std::function<bool(int32_t length)>& holds) {
  const auto passes = [&](int32_t length) {
    try {
      return holds(length);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kSystem) throw;
      return false;
    }
  };
  if (!passes(kShortestDecoder)) return 0;
  if (passes(limit)) return limit;
  const auto lengths = std::views::iota(kShortestDecoder, limit);
  return kShortestDecoder - 1 +
         static_cast<int32_t>(std::ranges::partition_point(lengths, passes) - lengths.begin());
}

}  // namespace octavo::decoder
