#include "quantizer/rewrite/recurrent.h"

#include <algorithm>
#include <cmath>

#include "graph/ir/values.h"
#include "graph/recurrent/expand.h"
#include "quantizer/prepare/recurrent.h"
#include "quantizer/rewrite/weights.h"
#include "runtime/ops/weighted_sum.h"
#include "support/error.h"

namespace octavo {
namespace {

class ParameterQuantizer {
 public:
  ParameterQuantizer(Graph& graph, Node& node, const NodeSettings& settings)
      : graph_(graph), node_(node), settings_(settings) {
    node.inputs.resize(ops::kRecurrentInputCount, kNoTensor);
  }

  // A matrix and the bias that is added to its product, as one layer.
  void Layer(int matrix, int bias, const LayerScales& scales) {
    if (node_.inputs[matrix] == kNoTensor) return;
    const Node layer{node_.name,
                     &ops::kFullyConnected,
                     {kNoTensor, node_.inputs[matrix], bias < 0 ? kNoTensor : node_.inputs[bias]},
                     {}};
    const LayerWeights weights(graph_, layer);
    const Tensor filter = graph_[node_.inputs[matrix]];
    const Floats weight_scales = ChooseWeightScales(weights, settings_, scales);
    node_.inputs[matrix] = graph_.AddTensor(
        QuantizeFilter(filter, ops::kFullyConnected, weights.filter, weight_scales, settings_));
    if (bias < 0 || scales.input == 0) return;
    node_.inputs[bias] = graph_.AddTensor(QuantizeBias(
        filter.name + "/bias", weights.bias, weight_scales, scales.input, DataType::kInt32));
  }

  // Peephole or normalization weights. The latter's bias has 1/1024 of their scale.
  void Vector(int operand, int bias) {
    if (node_.inputs[operand] == kNoTensor) return;
    Tensor tensor = graph_[node_.inputs[operand]];
    const Floats real(tensor.values<float>().begin(), tensor.values<float>().end());
    const TensorView stored_bias = graph_.View(bias < 0 ? kNoTensor : node_.inputs[bias]);
    const Floats offsets =
        stored_bias.present() ? ToReal(stored_bias, stored_bias.data) : Floats(real.size());
    float peak = 0;
    for (size_t i = 0; i < real.size(); ++i)
      peak = std::max({peak, std::abs(real[i]), std::abs(offsets[i]) / 32});
    const Format format = Format::Covering({0, peak}, DataType::kInt16);
    tensor.type = format.type;
    tensor.quantization = format.quantization;
    const TensorId id = node_.inputs[operand] = graph_.AddTensor(tensor);
    Bytes codes(2 * real.size());
    FromReal(graph_.View(id), real, codes);
    graph_[id].data = MakeData(codes);
    if (bias >= 0)
      node_.inputs[bias] = graph_.AddTensor(QuantizeBias(
          tensor.name + "/bias", offsets, {format.scale()}, 0x1p-10F, DataType::kInt32));
  }

 private:
  Graph& graph_;
  Node& node_;
  const NodeSettings& settings_;
};

}  // namespace

void QuantizeRecurrent(Graph& graph, Node& node, const NodeSettings& settings,
                       const RecurrentPlan* plan) {
  const ops::Recurrence shape = ops::ReadRecurrence(GraphNode(graph, node));
  NodeSettings own = settings;
  own.per_channel = settings.per_channel && !StaysExportable(shape, settings);
  ParameterQuantizer quantizer(graph, node, own);
  const auto scales = [&](TensorId from, int inner) {
    return plan == nullptr
               ? LayerScales()
               : LayerScales{graph[from].quantization.scales[0], plan->inner_scales[inner],
                             graph[from].type == DataType::kInt16};
  };
  for (int gate = shape.first_gate; gate < ops::kGateCount; ++gate) {
    quantizer.Layer(ops::kInputWeights + gate, shape.normalized ? -1 : ops::kGateBiases + gate,
                    scales(node.inputs[ops::kSequence], gate));
    quantizer.Layer(
        ops::kRecurrentWeights + gate,
        shape.reset_after && gate == ops::kCandidate ? ops::kCandidateRecurrentBias : -1,
        scales(node.outputs[0], gate));
    if (plan == nullptr) continue;
    quantizer.Vector(ops::kPeepholes + gate, -1);
    quantizer.Vector(ops::kNormWeights + gate, ops::kGateBiases + gate);
  }
  if (plan == nullptr) return quantizer.Layer(ops::kProjection, -1, {});
  quantizer.Layer(ops::kProjection, ops::kProjectionBias,
                  {plan->inner_scales.back(), graph[node.outputs[0]].quantization.scales[0],
                   plan->hidden_codes[1] == 16});
  node.attributes.Set(ops::kInnerScales, plan->inner_scales);
  node.attributes.Set(ops::kHiddenCodes, plan->hidden_codes);
  // The integer clip ignores the zero point. Where there is one, the output's range does the
  // clipping.
  if (graph[node.outputs[0]].quantization.zero_points[0] == 0) return;
  if (const auto clips = GraphNode(graph, node).get(ops::kClips); !clips.empty())
    node.attributes.Set(ops::kClips, Floats{clips[0], 0});
}

}  // namespace octavo
