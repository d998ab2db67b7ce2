#include "formats/tflite/exporters.h"
#include "graph/edit/widen.h"

namespace octavo::tflite {
namespace {

using enum DataType;
using Code = BuiltinOperator;

// Its QUANTIZE rounds halves away from zero. Its ROUND rounds them to even, and so comes first.
void Quantize(ModelWriter& writer, const Node& node) {
  TensorId input = node.inputs[0];
  if (GraphNode(writer.graph(), node).get(ops::kTies) == Ties::kToEven) {
    const TensorId scale =
        writer.Scalar(input, writer.graph()[node.outputs[0]].quantization.scales[0]);
    const TensorId steps = WriteArithmetic(writer, Code::DIV, input, scale, writer.Like(input));
    const TensorId whole = writer.Write(Code::ROUND, {steps}, writer.Like(input));
    input = WriteArithmetic(writer, Code::MUL, whole, scale, writer.Like(input));
  }
  writer.Write(Code::QUANTIZE, {input}, node.outputs[0]);
}

void Requantize(ModelWriter& writer, const Node& node) {
  const DataType from = writer.type(node.inputs[0]);
  const DataType to = writer.type(node.outputs[0]);
  if ((ElementBits(from) == 8 && to == kInt32) || (ElementBits(from) != 8 && to == kUInt8))
    throw Error("it does not convert {} to {}", Name(from), Name(to));
  TensorId input = node.inputs[0];
  // Its QUANTIZE does not widen bytes, but takes the same codes as int32.
  if (ElementBits(from) == 8 && to == kInt16) {
    const TensorId wide = writer.Like(input);
    writer.graph()[wide].type = kInt32;
    input = writer.Write(Code::CAST, {input}, wide);
  }
  WriteClamped(writer, node, false, [&](TensorId output, ActivationFunctionType) {
    writer.Write(Code::QUANTIZE, {input}, output);
  });
}

void Dequantize(ModelWriter& writer, const Node& node) {
  RefuseTypes(writer, node, {kInt32});
  WriteDequantize(writer, node.inputs[0], node.outputs[0]);
}

void FakeQuant(ModelWriter& writer, const Node& node) {
  const GraphNode view(writer.graph(), node);
  const auto range = view.get(ops::kRange);
  if (range.empty() || view.get(ops::kNarrow))
    throw Error("its fake quantization takes only a fixed range that is not narrow");
  writer.Write(
      Code::FAKE_QUANT, node.inputs, node.outputs[0],
      MakeOptions(CreateFakeQuantOptions, range[0], range[1], view.get(ops::kBits), false));
}

}  // namespace

TensorId WriteCodesAsFloat(ModelWriter& writer, TensorId codes) {
  const TensorId floats = writer.Unquantized(kFloat32, writer.dims(codes));
  if (!writer.graph()[codes].is_constant()) return writer.Write(Code::CAST, {codes}, floats);
  // Its runtimes work out a DEQUANTIZE of a constant just once.
  const TensorId unscaled = writer.graph().AddTensor(writer.graph()[codes]);
  writer.graph()[unscaled].quantization = {{1}, {0}};
  return writer.Write(Code::DEQUANTIZE, {unscaled}, floats);
}

// TensorFlow Lite Micro's DEQUANTIZE takes the first channel's scale for all of them, and
// TensorFlow Lite's takes no int16 with a zero point.
TensorId WriteDequantize(ModelWriter& writer, TensorId codes, TensorId output) {
  const Quantization quantization = writer.graph()[codes].quantization;
  if (quantization.scales.size() <= 1 && !IsOffsetInt16(writer.graph(), codes))
    return writer.Write(Code::DEQUANTIZE, {codes}, output);
  const auto along_axis = [&](const auto& values) {
    Ints extents(writer.rank(codes), 1);
    if (values.size() > 1) extents[quantization.axis] = static_cast<int32_t>(values.size());
    return writer.Constant(ToShape(extents), Floats(values.begin(), values.end()));
  };
  const TensorId steps = WriteArithmetic(writer, Code::SUB, WriteCodesAsFloat(writer, codes),
                                         along_axis(quantization.zero_points), writer.Like(output));
  return WriteArithmetic(writer, Code::MUL, steps, along_axis(quantization.scales), output);
}

std::vector<Exporter> ConversionExporters() {
  return {{&ops::kQuantizeFamily, Quantize},
          {&ops::kRequantizeFamily, Requantize},
          {&ops::kDequantizeFamily, Dequantize},
          {&ops::kFakeQuantFamily, FakeQuant}};
}

}  // namespace octavo::tflite
