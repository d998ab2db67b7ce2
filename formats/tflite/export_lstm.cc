#include "formats/tflite/exporters.h"
#include "graph/edit/layer.h"

namespace octavo::tflite {

const char* WhyNoFusedLstm(const ModelWriter& writer, const Node& node) {
  const GraphNode view(writer.graph(), node);
  const ops::Recurrence shape = ops::ReadRecurrence(view);
  const DataType type = view.input(0).type;
  if (shape.reverse) return "its integer LSTM does not run in reverse";
  if (writer.is_for_micro() && (shape.peepholes || shape.projected || shape.normalized ||
                                shape.first_gate != ops::kInputGate))
    return "its LSTM has no peepholes, projection, layer norm or coupled gates";
  if (type == DataType::kInt16) return "it has no LSTM for int16";
  for (int i = ops::kInputWeights; i < view.input_count(); ++i) {
    const TensorView operand = view.input(i);
    const bool is_matrix = i < ops::kPeepholes || i == ops::kProjection;
    if (operand.present() && is_matrix &&
        (operand.type != type || operand.quantization.per_channel())) {
      return "its LSTM takes only int8 weights with one scale each";
    }
  }
  if (type == DataType::kFloat32) return nullptr;
  if (view.get(ops::kHiddenCodes)[1] != 8) return "its LSTM has no 16-bit hidden value";
  if (ops::ReadQuantizedCell(view).gate_shift != 0)
    return "its LSTM holds gates only at the scale 2^-12";
  if (shape.peepholes && shape.width != shape.cells)
    return "its integer LSTM applies peepholes wrongly where a projection changes the width";
  return nullptr;
}

void ExportLstm(ModelWriter& writer, const Node& node) {
  Graph& graph = writer.graph();
  if (const char* reason = WhyNoFusedLstm(writer, node))
    throw Error(ErrorKind::kUnsupported, "{}", reason);
  const GraphNode view(graph, node);
  const ops::Recurrence shape = ops::ReadRecurrence(view);
  const auto clips = view.get(ops::kClips);
  OperatorRecord record{BuiltinOperator::UNIDIRECTIONAL_SEQUENCE_LSTM,
                        {},
                        {node.outputs[0]},
                        MakeOptions(CreateUnidirectionalSequenceLSTMOptions,
                                    ActivationFunctionType::TANH, clips.empty() ? 0 : clips[0],
                                    clips.empty() ? 0 : clips[1], shape.time_major, false, false)};
  for (const int operand : kLstmOperands) {
    TensorId id = InputOf(node, operand);
    if (id == kNoTensor && operand >= ops::kGateBiases + shape.first_gate &&
        operand < ops::kProjection) {
      id = writer.Constant(
          graph[node.inputs[0]].quantization.empty() ? DataType::kFloat32 : DataType::kInt32,
          {shape.cells}, MakeData(Ints(shape.cells)));
    }
    record.inputs.push_back(id);
  }
  for (const float scale : view.get(ops::kInnerScales)) {
    const bool is_gate = record.intermediates.size() < ops::kGateCount;
    record.intermediates.push_back(
        writer.Temporary(is_gate ? DataType::kInt16 : DataType::kInt8,
                         {{scale}, {is_gate ? 0 : view.get(ops::kHiddenCodes)[0]}}));
    // They only carry scales, and TensorFlow Lite Micro refuses any that has an element.
    graph[record.intermediates.back()].shape = {0};
  }
  writer.Write(record);
}

}  // namespace octavo::tflite
