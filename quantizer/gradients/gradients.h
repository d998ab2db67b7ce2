// The gradient of each family of operators, on float data.

#pragma once

#include <span>
#include <vector>

#include "data/as_floats.h"
#include "graph/ir/graph.h"

namespace octavo::training {

// One node on the way back. A rule adds to the gradient of each input that wants one.
struct Backward {
  const Graph& graph;
  const Node& node;
  const std::vector<std::span<const std::byte>>& stored;  // By tensor, as in the forward pass.
  std::vector<Floats>& gradients;                         // By tensor.
  std::span<const float> incoming;                        // With any clamp already undone.

  GraphNode view() const { return {graph, node}; }
  std::span<const float> input(size_t index) const { return Values(node.inputs[index]); }
  // After any clamp, which matters only where nothing comes in.
  std::span<const float> output() const { return Values(node.outputs[0]); }
  // Empty if it is not wanted.
  std::span<float> gradient(size_t index) const {
    if (index >= node.inputs.size() || node.inputs[index] == kNoTensor) return {};
    return gradients[Index(node.inputs[index])];
  }

  std::span<const float> Values(TensorId id) const { return AsFloats(stored[Index(id)]); }
};

using GradientRule = void (*)(const Backward& backward);

// Null if the operator has none.
GradientRule FindGradientRule(const Operator& op);

// layer_gradients.cc
void WeightedSumGradient(const Backward& backward);
void TransposeConvGradient(const Backward& backward);
void MatMulGradient(const Backward& backward);

// attention_gradient.cc
void CachedAttentionGradient(const Backward& backward);  // From fresh state only.

// elementwise_gradients.cc
bool HasDerivative(const Operator& op);  // For the unary and binary families.
void UnaryGradient(const Backward& backward);
void BinaryGradient(const Backward& backward);
void FakeQuantGradient(const Backward& backward);

// reduction_gradients.cc
void PoolGradient(const Backward& backward);
void ReduceGradient(const Backward& backward);
void SoftmaxGradient(const Backward& backward);
void LogSoftmaxGradient(const Backward& backward);
void LayerNormGradient(const Backward& backward);
void L2NormalizeGradient(const Backward& backward);

// movement_gradients.cc
void CopyGradient(const Backward& backward);
void WalkGradient(const Backward& backward);
void ConcatGradient(const Backward& backward);
void PickGradient(const Backward& backward);  // Of any node whose results are copies of operands.
void ResizeGradient(const Backward& backward);

}  // namespace octavo::training
