// Layers whose input has a scale for each row, found at run time.

#include <cmath>
#include <utility>

#include "formats/onnx/export_passes.h"
#include "graph/edit/layer.h"
#include "runtime/ops/all.h"

namespace octavo::onnx_export {
namespace {

using enum DataType;

// QuantizeLinear takes no scale for each row in most runtimes. So each row is brought to 0..255 in
// float, and the layer's sums are brought back.
class RowScales {
 public:
  RowScales(Graph& graph, Codes codes) : graph_(graph), codes_(codes) {}

  bool operator()(Builder& builder, Node& node) {
    if (node.op == &ops::kQuantize && graph_.View(node.outputs[0]).quantization.per_row()) {
      floats_[node.outputs[0]] = node.inputs[0];
      return true;
    }
    const auto found = floats_.find(node.inputs[0]);
    if (found == floats_.end()) return false;
    const Shape shape = graph_[found->first].shape;
    const int64_t length = shape.elements(graph_[found->first].quantization.axis, shape.rank());
    node.inputs[0] = found->second;
    if (codes_ != Codes::kSymmetric && node.op == &ops::kFullyConnected &&
        HasConstantWeights(graph_, node) && length == graph_[node.inputs[ops::kFilter]].shape[1]) {
      Multiply(builder, node);
    } else {
      builder.Append(node);
    }
    return true;
  }

 private:
  struct Rows {
    TensorId codes;
    TensorId scales;
    TensorId zero_points;
  };

  static Rows Quantize(Builder& builder, TensorId matrix) {
    const auto extreme = [&](const Operator& op, const Floats& clamp) {
      const TensorId own =
          builder.Add(op, {matrix}, {{ops::kAxes, Ints{1}}, {ops::kKeepDims, true}});
      return builder.Add(ops::kClip, {own}, {{ops::kClamp, clamp}});
    };
    const TensorId low = extreme(ops::kReduceMin, {-INFINITY, 0});
    const TensorId span = builder.Add(ops::kSub, {extreme(ops::kReduceMax, {0, INFINITY}), low});
    const TensorId scales = builder.Add(ops::kMul, {span, builder.Constant({}, {1.0F / 255})},
                                        {{ops::kClamp, Floats{1e-30F, INFINITY}}});
    const TensorId zeros =
        builder.Add(ops::kRound, {builder.Add(ops::kDiv, {builder.Add(ops::kNeg, {low}), scales})});
    const TensorId steps =
        builder.Add(ops::kAdd, {builder.Add(ops::kDiv, {matrix, scales}), zeros});
    return {builder.Add(ops::kQuantize, {steps}, {}, builder.Temporary(kInt8, {{1}, {-128}})),
            scales, zeros};
  }

  void Multiply(Builder& builder, const Node& node) {
    const LayerWeights weights(graph_, node);
    const Dims result = builder.dims(node.outputs[0]);
    const std::pair key(node.inputs[0], weights.depth());
    if (!rows_.contains(key)) {
      const Dims matrix = {result.elements(0, result.rank() - 1), weights.depth()};
      rows_[key] = Quantize(builder, builder.Reshape(node.inputs[0], matrix));
    }
    const Rows rows = rows_[key];
    Floats totals;
    for (int32_t output = 0; output < weights.outputs(); ++output) {
      double total = 0;
      for (int32_t k = 0; k < weights.depth(); ++k) total += weights(output, k);
      totals.push_back(static_cast<float>(total));
    }
    TensorId sums = AppendWithNewOutput(
        builder, {node.name, node.op, {rows.codes, node.inputs[ops::kFilter]}, node.outputs});
    const TensorId offsets =
        builder.Add(ops::kMul, {rows.zero_points, builder.Constant({weights.outputs()}, totals)});
    sums = builder.Add(ops::kMul, {builder.Add(ops::kSub, {sums, offsets}), rows.scales});
    sums = builder.Add(ops::kAdd, {sums, builder.Constant({weights.outputs()}, weights.bias)},
                       ClampOnly(graph_, node));
    builder.Reshape(sums, result, node.outputs[0]);
  }

  Graph& graph_;
  Codes codes_;
  std::map<TensorId, TensorId> floats_;  // What each tensor with such scales was made from.
  std::map<std::pair<TensorId, int32_t>, Rows> rows_;
};

}  // namespace

void SpellRowScales(Graph& graph, Codes codes) { RewriteNodes(graph, RowScales(graph, codes)); }

}  // namespace octavo::onnx_export
