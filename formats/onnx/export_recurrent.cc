// LSTM and GRU. ONNX's have no integer form, so they compute in float on the integer matrices. A
// cell that they cannot express is unrolled, and its products stay integer layers.

#include <algorithm>
#include <cmath>

#include "formats/onnx/export_constants.h"
#include "formats/onnx/export_passes.h"
#include "formats/onnx/exporters.h"
#include "graph/edit/layer.h"
#include "graph/ir/values.h"
#include "graph/recurrent/expand.h"

namespace octavo::onnx_export {
namespace {

using enum DataType;

// Null if ONNX's operator computes the same.
const char* WhyNotFused(const GraphNode& node) {
  const ops::Recurrence shape = ops::ReadRecurrence(node);
  if (shape.projected) return "a projection";
  if (shape.normalized) return "layer norms";
  if (!shape.gru && shape.first_gate != ops::kInputGate) return "a coupled input gate";
  return node.has(ops::kClips) && node.get(ops::kClips)[0] > 0 ? "a clip of the cell" : nullptr;
}

// What an integer node does around one of its matrices, for when it is unrolled.
struct Product {
  Format operand;
  Range clamp = {-INFINITY, INFINITY};
};
using Products = std::map<TensorId, Product>;

// Gives the node its own copy of each matrix, and float vectors.
void DetachParameters(Builder& builder, Node& node, Products& products) {
  Graph& graph = builder.graph();
  const GraphNode view(graph, node);
  const ops::Recurrence shape = ops::ReadRecurrence(view);
  // A bias need not state its scale.
  const auto to_float = [&](int operand, Floats scales = {}, float factor = 1) {
    TensorId& id = node.inputs[operand];
    if (id == kNoTensor) return;
    for (float& scale : scales) scale *= factor;
    TensorView stored = graph.View(id);
    if (!scales.empty()) stored.quantization = {scales, {}};
    id = builder.Constant(stored.shape, ToReal(stored, stored.data));
  };
  const auto layer = [&](int matrix, int bias, const Format& operand) {
    TensorId& id = node.inputs[matrix];
    if (id == kNoTensor) return;
    id = graph.AddTensor(graph[id]);
    products[id] = {operand};
    if (bias >= 0) to_float(bias, graph[id].quantization.scales, operand.scale());
  };
  node.inputs.resize(ops::kRecurrentInputCount, kNoTensor);
  for (int gate = shape.first_gate; gate < ops::kGateCount; ++gate) {
    const int bias = ops::kGateBiases + gate;
    layer(ops::kInputWeights + gate, shape.normalized ? -1 : bias,
          Format::Of(graph[node.inputs[0]]));
    layer(ops::kRecurrentWeights + gate,
          gate == ops::kCandidate ? ops::kCandidateRecurrentBias : -1,
          Format::Of(graph[node.outputs[0]]));
    if (shape.normalized)
      to_float(bias, graph[node.inputs[ops::kNormWeights + gate]].quantization.scales, 0x1p-10F);
    to_float(ops::kNormWeights + gate);
    to_float(ops::kPeepholes + gate);
  }
  if (!shape.projected) return;
  const auto hidden = view.get(ops::kHiddenCodes);
  const bool wide = hidden[1] == 16;
  // As QuantizedCell::ForProjection, it turns the zero point's sign.
  const int32_t zero_point = wide ? 0 : std::min(-hidden[0], INT8_MAX);
  layer(ops::kProjection, ops::kProjectionBias,
        {wide ? kInt16 : kInt8, {{view.get(ops::kInnerScales)[ops::kGateCount]}, {zero_point}}});
}

// An integer cell also ends where its codes do, and a projection's clip bounds the stored code.
void TranslateClips(const Graph& graph, Node& node, Products& products) {
  const GraphNode view(graph, node);
  const auto given = view.get(ops::kClips);
  float cell = -Format{kInt16, graph[node.outputs[ops::kLastCell]].quantization}.range().min;
  if (!given.empty() && given[0] > 0) cell = std::min(cell, given[0]);
  if (const TensorId matrix = node.inputs[ops::kProjection]; matrix != kNoTensor) {
    const QuantizationView output = view.output(0).quantization;
    const auto real = [&](int32_t code) {
      return DequantizeValue(code, output.scale(), output.zero_point());
    };
    if (const int32_t limit = ops::ReadQuantizedCell(view).output_limit; limit != 0)
      products[matrix].clamp = {real(-limit), real(limit)};
  }
  node.attributes.Set(ops::kClips, Floats{cell, 0});
}

bool ToFloat(Builder& builder, Node& node, Products& products) {
  if (!IsRecurrent(node) || builder.type(node.inputs[0]) == kFloat32) return false;
  for (const TensorId id : std::span(node.inputs).subspan(ops::kInputWeights)) {
    if (id == kNoTensor || builder.graph()[id].is_constant()) continue;
    throw Error(ErrorKind::kUnsupported, "ONNX cannot express {}: its parameter '{}' is computed",
                Describe(node), builder.graph()[id].name);
  }
  DetachParameters(builder, node, products);
  if (WhyNotFused(GraphNode(builder.graph(), node)) != nullptr)
    TranslateClips(builder.graph(), node, products);
  for (const AttributeSpec& spec : std::initializer_list<AttributeSpec>{
           ops::kInnerScales, ops::kHiddenCodes, ops::kCellConstants, ops::kMultipliers})
    node.attributes.Erase(spec);
  ComputeInFloat(builder, node, ops::kInputWeights);
  return true;
}

bool RoundOperand(Builder& builder, Node& node, const Products& products) {
  if (node.op != &ops::kFullyConnected || !products.contains(node.inputs[ops::kFilter]))
    return false;
  Graph& graph = builder.graph();
  const auto& [format, clamp] = products.at(node.inputs[ops::kFilter]);
  AddClamp(graph, node, clamp);
  if (InputOf(node, ops::kBias) != kNoTensor) {
    node.inputs[ops::kBias] =
        graph.AddTensor(QuantizeBias(node.name + "/bias", LayerWeights(graph, node).bias,
                                     graph[node.inputs[ops::kFilter]].quantization.scales,
                                     format.scale(), format.type == kInt16 ? kInt64 : kInt32));
  }
  node.inputs[0] = builder.Add(ops::kQuantize, {node.inputs[0]}, {},
                               builder.Temporary(format.type, format.quantization));
  builder.Append(node);
  return true;
}

// ONNX Runtime has no other layout.
bool ToTimeMajor(Builder& builder, Node& node) {
  if (!IsRecurrent(node) || GraphNode(builder.graph(), node).get(ops::kTimeMajor)) return false;
  node.attributes.Set(ops::kTimeMajor, true);
  node.inputs[ops::kSequence] = builder.Transpose(node.inputs[ops::kSequence], {1, 0, 2});
  builder.Transpose(AppendWithNewOutput(builder, node), {1, 0, 2}, node.outputs[0]);
  return true;
}

// Joins the gates' parameters, under an axis for the direction. One that is omitted is zeros.
Value Stack(Writer& writer, const Node& node, const Ints& operands, int32_t cells) {
  const Graph& graph = writer.graph();
  const Tensor zeros{node.name + "/bias",    kFloat32, {cells}, {}, TensorKind::kConstant,
                     MakeData(Floats(cells))};
  std::vector<const Tensor*> parts;
  for (const int operand : operands)
    parts.push_back(InputOf(node, operand) == kNoTensor ? &zeros : &graph[node.inputs[operand]]);
  const auto is_alike = [&](const Tensor* part) {
    return part->is_constant() && part->type == parts[0]->type;
  };
  if (!std::ranges::all_of(parts, is_alike)) {
    Values values;
    for (size_t i = 0; i < parts.size(); ++i) {
      values.push_back(parts[i] == &zeros ? writer.Constant(zeros)
                                          : writer.Real(node.inputs[operands[i]]));
    }
    return writer.Add("Unsqueeze",
                      {writer.Add("Concat", values, {{"axis", 0}}), writer.Vector(Ints{0})});
  }
  Tensor whole{parts[0]->name, parts[0]->type, {1, static_cast<int32_t>(parts.size()) * cells}};
  if (parts[0]->shape.rank() == 2) whole.shape.push_back(parts[0]->shape[1]);
  whole.quantization.axis = 1;
  Ints words;
  for (const Tensor* part : parts) {
    std::ranges::copy(Unpack(*part), std::back_inserter(words));
    const QuantizationView own{part->quantization.scales, part->quantization.zero_points};
    for (int32_t row = 0; !own.empty() && row < cells; ++row) {
      whole.quantization.scales.push_back(own.scale(row));
      whole.quantization.zero_points.push_back(own.zero_point(row));
    }
  }
  whole.data = Pack(whole.type, words);
  return writer.Literal(whole);
}

void Recurrent(Writer& writer, const Node& node) {
  const GraphNode view = writer.View(node);
  if (const char* feature = WhyNotFused(view))
    throw Error(ErrorKind::kOpenShape, "with {} it must be unrolled", feature);
  const ops::Recurrence shape = ops::ReadRecurrence(view);
  const Ints gates =
      shape.gru ? Ints{ops::kForgetGate, ops::kOutputGate, ops::kCandidate}
                : Ints{ops::kInputGate, ops::kOutputGate, ops::kForgetGate, ops::kCandidate};
  const auto of_gates = [&](int first) {
    Ints operands;
    for (const int32_t gate : gates) operands.push_back(first + gate);
    return operands;
  };
  const auto stack = [&](const Ints& operands) {
    return Stack(writer, node, operands, shape.cells);
  };
  const auto with_axis = [&](const char* type, Value value, int32_t axis) {
    return writer.Add(type, {value, writer.Vector(Ints{axis})});
  };
  const auto state = [&](int operand) {
    return with_axis("Unsqueeze", writer.Real(node.inputs[operand]), 0);
  };
  // The biases of the recurrent products follow the others. Only the candidate's may exist.
  Ints biases = of_gates(ops::kGateBiases);
  biases.resize(2 * gates.size() - 1, -1);
  biases.push_back(ops::kCandidateRecurrentBias);

  Values inputs = {writer.Real(node.inputs[ops::kSequence]),
                   stack(of_gates(ops::kInputWeights)),
                   stack(of_gates(ops::kRecurrentWeights)),
                   stack(biases),
                   kNoValue,
                   state(shape.gru ? ops::kFirstCell : ops::kFirstHidden)};
  if (!shape.gru) inputs.push_back(state(ops::kFirstCell));
  if (shape.peepholes) {
    Ints peepholes = of_gates(ops::kPeepholes);
    peepholes.pop_back();
    inputs.push_back(stack(peepholes));
  }
  Options options = {{"hidden_size", shape.cells}};
  if (shape.reverse) options["direction"] = "reverse";
  if (shape.reset_after) options["linear_before_reset"] = 1;
  const Values results =
      writer.AddMany(shape.gru ? "GRU" : "LSTM", inputs, shape.gru ? 2 : 3, options);
  writer.SetReal(node, with_axis("Squeeze", results[0], 1));
  writer.SetReal(node, with_axis("Squeeze", results[1], 0), ops::kLastHidden);
  writer.SetReal(node, with_axis("Squeeze", results.back(), 0), ops::kLastCell);
}

}  // namespace

void PrepareRecurrent(Graph& graph) {
  Products products;
  RewriteNodes(graph,
               [&](Builder& builder, Node& node) { return ToFloat(builder, node, products); });
  ExpandRecurrent(graph, [&](const Node& node) {
    return WhyNotFused(GraphNode(graph, node)) != nullptr && !HasOpenSteps(graph, node);
  });
  RewriteNodes(graph,
               [&](Builder& builder, Node& node) { return RoundOperand(builder, node, products); });
  RewriteNodes(graph, ToTimeMajor);
}

std::vector<Exporter> RecurrentExporters() { return {{&ops::kRecurrentFamily, Recurrent}}; }

}  // namespace octavo::onnx_export
