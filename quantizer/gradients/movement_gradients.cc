// Operators that move or blend elements: each gradient goes back to where its element came from.

#include <numeric>

#include "graph/compile/runner.h"
#include "quantizer/gradients/gradients.h"
#include "runtime/ops/all.h"

namespace octavo::training {

void CopyGradient(const Backward& backward) {
  const std::span<float> gradient = backward.gradient(0);
  for (size_t i = 0; i < gradient.size(); ++i) gradient[i] += backward.incoming[i];
}

void WalkGradient(const Backward& backward) {
  const std::span<float> gradient = backward.gradient(0);
  const float* g = backward.incoming.data();
  ops::ReadWalk(backward.view()).ForEach([&](int32_t from) { gradient[from] += *g++; });
}

void ConcatGradient(const Backward& backward) {
  const GraphNode node = backward.view();
  const auto outer =
      static_cast<size_t>(ops::AxisSplit(node.output(0).shape, node.get(ops::kAxis)).outer);
  const float* g = backward.incoming.data();
  for (size_t row = 0; row < outer; ++row) {
    for (size_t part = 0; part < backward.node.inputs.size(); ++part) {
      const size_t length = backward.input(part).size() / outer;
      const std::span<float> gradient = backward.gradient(part);
      for (size_t i = 0; !gradient.empty() && i < length; ++i) gradient[row * length + i] += g[i];
      g += length;
    }
  }
}

// The node itself says where its elements come from, when it is run on their numbers. They count
// from 1 through all float operands, which leaves 0 for padding.
void PickGradient(const Backward& backward) {
  Graph graph;
  Node& node = graph.nodes.emplace_back(backward.node);
  std::vector<float*> targets = {nullptr};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kNoTensor) continue;
    Tensor tensor = backward.graph[node.inputs[i]];
    tensor.kind = TensorKind::kConstant;
    if (tensor.type == DataType::kFloat32) {
      Ints numbers(tensor.shape.elements());
      std::iota(numbers.begin(), numbers.end(), static_cast<int32_t>(targets.size()));
      for (float& gradient : backward.gradient(i)) targets.push_back(&gradient);
      targets.resize(numbers.back() + 1);
      tensor.type = DataType::kInt32;
      tensor.data = MakeData(numbers);
    } else {
      tensor.data = MakeData(backward.stored[Index(node.inputs[i])]);
    }
    node.inputs[i] = graph.AddTensor(std::move(tensor));
  }
  graph.outputs = {
      graph.AddTensor({"origins", DataType::kInt32, backward.graph[node.outputs[0]].shape})};
  node.outputs = graph.outputs;
  Runner runner(Compile(graph), RunOptions{.backend = "reference"});
  runner.Invoke();
  const auto* origins = reinterpret_cast<const int32_t*>(runner.output(0).data());
  for (size_t i = 0; i < backward.incoming.size(); ++i) {
    if (float* target = targets[origins[i]]) *target += backward.incoming[i];
  }
}

void ResizeGradient(const Backward& backward) {
  const GraphNode node = backward.view();
  const Shape from = node.input(0).shape;
  const Shape to = node.output(0).shape;
  const auto positions = node.get(ops::kPositions);
  // The index and share of the lower or upper neighbour.
  const auto neighbour = [&](int32_t at, int upper) {
    const ops::ResizePosition position{positions[2 * at], positions[2 * at + 1]};
    const float share = static_cast<float>(position.weight) / ops::ResizePosition::kOne;
    return upper != 0 ? std::pair(position.next(), share) : std::pair(position.index, 1 - share);
  };
  const int32_t channels = to[3];
  for (int32_t pixel = 0; pixel < to[0] * to[1] * to[2]; ++pixel) {
    const int32_t line = pixel / to[2];
    for (int corner = 0; corner < 4; ++corner) {
      const auto [y, down] = neighbour(line % to[1], corner / 2);
      const auto [x, across] = neighbour(to[1] + pixel % to[2], corner % 2);
      float* gradient =
          &backward.gradient(0)[((line / to[1] * from[1] + y) * from[2] + x) * channels];
      for (int32_t c = 0; c < channels; ++c)
        gradient[c] += down * across * backward.incoming[pixel * channels + c];
    }
  }
}

}  // namespace octavo::training
