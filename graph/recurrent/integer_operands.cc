#include "graph/recurrent/integer_operands.h"

#include <algorithm>

#include "graph/edit/layer.h"
#include "graph/edit/widen.h"
#include "graph/ir/values.h"
#include "graph/recurrent/expand.h"
#include "support/error.h"

namespace octavo {
namespace {

InnerFormat AtScale(float scale) { return {{DataType::kInt16, {{scale}, {0}}}}; }

InnerFormat AtScale(float scale, int32_t lowest, int32_t highest) {
  return {AtScale(scale).stored,
          {scale * static_cast<float>(lowest), scale * static_cast<float>(highest)}};
}

}  // namespace

InnerFormats FindInnerFormats(const Graph& graph, const Node& node) {
  const GraphNode view(graph, node);
  const ops::Recurrence shape = ops::ReadRecurrence(view);
  const ops::QuantizedCell cell = ops::ReadQuantizedCell(view);
  const auto scales = view.get(ops::kInnerScales);
  const InnerFormat unit = AtScale(0x1p-15F);
  InnerFormats formats;
  for (int gate = 0; gate < ops::kGateCount; ++gate) {
    const std::string name = GateName(shape, gate);
    formats[name] = unit;
    formats[name + "/normalized"] = AtScale(0x1p-12F);
    for (const char* role : {"/from_input", "/reset", "/sum", "/with_peephole"})
      formats[name + role] = AtScale(scales[gate]);
    // The kernel adds these to a saturated word, so they matter up to twice its range.
    formats[name + "/peephole"] = AtScale(2 * scales[gate]);
    const bool saturates =
        view.input(0).type == DataType::kInt16 || (shape.reset_after && gate == ops::kCandidate);
    formats[name + "/from_hidden"] = AtScale((saturates ? 1.0F : 2.0F) * scales[gate]);
  }

  const float state = view.output(ops::kLastCell).quantization.scale();
  formats["kept"] = formats["admitted"] = AtScale(state);
  formats["cell"] =
      cell.cell_limit == 0 ? AtScale(state) : AtScale(state, -cell.cell_limit, cell.cell_limit);
  formats["cell_tanh"] = unit;

  const auto result = [&](int32_t lowest, int32_t highest) {
    const int32_t zero_point = cell.output.zero_point;
    return AtScale(view.output(0).quantization.scale(), lowest - zero_point, highest - zero_point);
  };
  formats["hidden"] = formats["first_hidden"] = formats["reset_state"] =
      result(cell.output.range.min, cell.output.range.max);
  if (!shape.projected) return formats;
  formats["projection"] = result(cell.Projected(INT32_MIN), cell.Projected(INT32_MAX));
  const float hidden = scales[ops::kGateCount];
  formats["hidden"] = cell.wide_hidden ? AtScale(hidden)
                                       : AtScale(hidden, INT8_MIN + cell.hidden_zero_point,
                                                 INT8_MAX + cell.hidden_zero_point);
  return formats;
}

Node WithInt16Operands(Builder& builder, Node node) {
  const Graph& graph = builder.graph();
  node.inputs.resize(ops::kRecurrentInputCount, kNoTensor);
  const auto change = [&](int operand, TensorId (*convert)(Builder&, TensorId)) {
    if (node.inputs[operand] != kNoTensor)
      node.inputs[operand] = convert(builder, node.inputs[operand]);
  };
  change(ops::kSequence, AsInt16);
  change(ops::kFirstHidden, AsInt16);
  change(ops::kProjectionBias, AsInt64);
  change(ops::kCandidateRecurrentBias, AsInt64);
  for (int gate = 0; gate < ops::kGateCount; ++gate) {
    TensorId& gains = node.inputs[ops::kNormWeights + gate];
    TensorId& bias = node.inputs[ops::kGateBiases + gate];
    if (gains == kNoTensor) {
      change(ops::kGateBiases + gate, AsInt64);
      continue;
    }
    // The kernel does not read the gains' scale, so a valid model may lack one.
    ThrowIfFailed(ops::CheckQuantized("its norm's gain", graph.View(gains)));
    // The bias is added to the gains times values that have 10 fraction bits.
    const float bias_scale = 0x1p-10F * graph[gains].quantization.scales[0];
    const Shape shape = graph[gains].shape;
    gains = builder.Constant(shape, ToReal(graph.View(gains), *graph[gains].data));
    if (bias == kNoTensor) continue;
    Floats offsets;
    for (const double code : builder.Numbers(bias, "bias"))
      offsets.push_back(static_cast<float>(code * bias_scale));
    bias = builder.Constant(shape, offsets);
  }
  for (TensorId& id : node.outputs) id = Int16Twin(builder, id);
  return node;
}

}  // namespace octavo
