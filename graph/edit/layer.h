// A node that has weights, as passes see it.

#pragma once

#include <optional>
#include <span>

#include "graph/ir/graph.h"
#include "runtime/ops/common.h"
#include "runtime/ops/window.h"

namespace octavo {

// A convolution of any kind or a fully connected node: an operator with weights and a bias.
inline bool IsLayer(const Node& node) { return node.op->rule.bias != QuantizationRule::kNone; }

inline TensorId InputOf(const Node& node, int index) {
  return index >= 0 && index < std::ssize(node.inputs) ? node.inputs[index] : kNoTensor;
}

bool IsFloatConstant(const Graph& graph, TensorId id);

// Whether each is a constant or omitted.
bool AreConstant(const Graph& graph, std::span<const TensorId> ids);

// The value of a float constant of one element.
std::optional<float> ScalarOf(const Graph& graph, TensorId id);

// Whether a layer's weights, and its bias if it has one, are constants.
bool HasConstantWeights(const Graph& graph, const Node& node);

// A layer whose weights, and bias if it has one, are float constants.
bool HasFloatWeights(const Graph& graph, const Node& node);

// That of a layer or a pool. For any other node it has a single tap.
ops::Window WindowOf(const NodeView& node);

// Whether a matrix product exchanges the last two axes of that side first.
bool IsTransposed(const NodeView& product, int side);

// A copy of the real weights of a layer that has constant ones.
struct LayerWeights {
  LayerWeights(const Graph& graph, const Node& node);

  int32_t outputs() const { return split.extent; }
  int32_t depth() const { return split.outer * split.inner; }
  // Weight `k` of an output channel, in the order of rows, columns and input channels.
  size_t IndexOf(int32_t output, int32_t k) const {
    return split.inner == 1 ? size_t{1} * k * split.extent + output
                            : size_t{1} * output * split.inner + k;
  }
  float& operator()(int32_t output, int32_t k) { return filter[IndexOf(output, k)]; }
  float operator()(int32_t output, int32_t k) const { return filter[IndexOf(output, k)]; }
  // Multiplies all that one output channel gives.
  void ScaleOutput(int32_t output, float factor);

  // Whether no weight or bias is negative, as in a mel filter bank. A logarithm or a root after it
  // may rely on that.
  bool KeepsSign() const;

  ops::AxisSplit split;
  Floats filter;
  Floats bias;  // Zeros if there is none, or it is computed.
};

Tensor FloatBias(std::string name, const Floats& values);

class Editor;
// Gives the node new constants, so that others that shared the old ones keep them.
void SetWeights(Editor& editor, Node& node, const LayerWeights& weights);

// What a layer's integer sums, and so its bias, count in.
Quantization QuantizationOfSums(const Floats& weight_scales, float input_scale);

// A bias at those scales. int64 if `type` says so.
Tensor QuantizeBias(std::string name, const Floats& real, const Floats& weight_scales,
                    float input_scale, DataType type);

// Attribute "clamp", or the whole line.
Range ClampOf(const Graph& graph, const Node& node);
bool CanClamp(const Operator& op);
// Clamps the node's results to `range`, after any clamp that it has.
void AddClamp(const Graph& graph, Node& node, const Range& range);

}  // namespace octavo
