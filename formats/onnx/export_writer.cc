#include "formats/onnx/export_writer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "formats/onnx/export_constants.h"
#include "graph/edit/layer.h"
#include "graph/ir/values.h"
#include "support/error.h"

namespace octavo::onnx_export {
namespace {

using enum DataType;

bool IsNarrowPlain(const Tensor& tensor) {
  return tensor.quantization.empty() && ElementBits(tensor.type) < 32;
}

// It has the same real values and limits.
Format AsUnsigned(const Format& format) {
  return Format::Of(WithOtherSign({"", format.type, {}, format.quantization}));
}

}  // namespace

Writer::Writer(Program& program, const Graph& graph, Codes codes)
    : ProgramBuilder(program), graph_(graph), codes_(codes), forms_(graph.tensors.size()) {
  for (const TensorId id : graph.inputs)
    program.inputs.push_back(forms_[Index(id)].stored = Declare(graph[id]));
}

std::optional<Format> Writer::CarrierOf(TensorId id) const {
  const Format format = FormatOf(id);
  if (!IsCodeType(format.type)) return {};
  if (codes_ != Codes::kSymmetric) return format.type == kInt8 ? AsUnsigned(format) : format;
  if (format.type != kInt8 || format.zero_point() != 0) return {};
  return format;
}

Value Writer::Quantize(Value real, const Format& format) {
  const Value scale = Scalar(format.scale());
  if (IsCodeType(format.type))
    return Add("QuantizeLinear", {real, scale, Scalar(format.zero_point(), format.type)});
  const Value steps = Cast(Add("Round", {Add("Div", {real, scale})}), format.type);
  return Add("Add", {steps, Scalar(format.zero_point(), format.type)});
}

Value Writer::Dequantize(Value codes, const Format& format) {
  const Value scale = Scalar(format.scale());
  if (IsCodeType(format.type))
    return Add("DequantizeLinear", {codes, scale, Scalar(format.zero_point(), format.type)});
  return Add("Mul", {Add("Sub", {Cast(codes, kFloat32), Scalar(format.zero_point())}), scale});
}

Writer::Parts Writer::Split(Tensor constant) {
  const Quantization quantization = std::exchange(constant.quantization, {});
  const std::string name = constant.name;
  DataType type = constant.type;
  Shape shape = constant.shape;
  Value codes = Constant(std::move(constant));
  if (quantization.empty()) return {{codes}};
  // ONNX Runtime has no integer layers for int4. It folds this cast as it loads the model.
  if (type == kInt4 && codes_ != Codes::kSymmetric && quantization.block == 0)
    codes = Cast(codes, type = kInt8);

  Options options;
  const auto count = static_cast<int32_t>(quantization.scales.size());
  if (quantization.granularity == Granularity::kBlock) {
    options = {{"axis", quantization.axis}, {"block_size", int{quantization.block}}};
    shape[quantization.axis] = (shape[quantization.axis] - 1) / quantization.block + 1;
  } else {
    if (count > 1) options = {{"axis", quantization.axis}};
    shape = count > 1 ? Shape{count} : Shape{};
  }
  Ints zeros = quantization.zero_points;
  zeros.resize(count, zeros.empty() ? 0 : zeros[0]);
  const Value scale =
      Constant({.name = name + "/scale", .shape = shape, .data = MakeData(quantization.scales)});
  const Value zero_point =
      type == kInt32 ? kNoValue
                     : Constant({name + "/zero_point", type, shape, {}, {}, Pack(type, zeros)});
  return {{codes, scale, zero_point}, options};
}

Value Writer::Join(const Parts& parts) {
  if (parts.operands.size() == 1) return parts.operands[0];
  return Add("DequantizeLinear", parts.operands, parts.options);
}

Value Writer::Weights(TensorId id, const Ints& permutation, bool as_unsigned) {
  const auto [entry, added] = weights_.try_emplace({id, permutation, as_unsigned}, Parts{{}});
  if (added) {
    const Tensor moved = Transpose(graph_[id], permutation);
    entry->second = Split(as_unsigned ? WithOtherSign(moved) : moved);
  }
  return Join(entry->second);
}

Value Writer::Carried(TensorId id) {
  if (forms_[Index(id)].carried != kNoValue) return forms_[Index(id)].carried;
  const std::optional<Format> carrier = CarrierOf(id);
  Value value = kNoValue;
  if (carrier && carrier->type == graph_[id].type) {
    value = Stored(id);
  } else if (!graph_[id].is_constant()) {
    value = Dequantize(Stored(id), FormatOf(id));
    if (carrier) value = Quantize(value, *carrier);
  } else if (carrier) {
    value = Constant(WithOtherSign(graph_[id]));
  } else {
    value = Constant({.name = graph_[id].name,
                      .shape = graph_[id].shape,
                      .data = MakeData(ToReal(graph_.View(id), *graph_[id].data))});
  }
  return forms_[Index(id)].carried = value;
}

Value Writer::Stored(TensorId id) {
  Forms& forms = forms_[Index(id)];
  if (forms.stored != kNoValue) return forms.stored;
  if (graph_[id].is_constant()) return forms.stored = Constant(graph_[id]);
  if (forms.carried == kNoValue)  // As with a scale for each row, in an input or an output.
    throw Error(ErrorKind::kUnsupported, "ONNX has no form for tensor '{}'", graph_[id].name);
  const std::optional<Format> carrier = CarrierOf(id);
  if (carrier && carrier->type == graph_[id].type) return forms.stored = forms.carried;
  return forms.stored = Quantize(Real(id), FormatOf(id));
}

Value Writer::Real(TensorId id) {
  const Tensor& tensor = graph_[id];
  if (tensor.quantization.empty()) return Stored(id);
  if (tensor.quantization.scales.size() > 1 || tensor.type == kInt4) {
    if (!tensor.is_constant()) throw Error("'{}' is computed, and has several scales", tensor.name);
    return Literal(tensor);
  }
  const std::optional<Format> carrier = CarrierOf(id);
  return carrier ? Dequantize(Carried(id), *carrier) : Carried(id);
}

Value Writer::Rounded(TensorId id, Value real) {
  if (graph_[id].quantization.empty()) return real;
  const std::optional<Format> carrier = CarrierOf(id);
  if (!carrier && graph_[id].type == kInt16) return real;
  const Format format =
      carrier.value_or(Format::Covering(FormatOf(id).range(), kInt8, /*symmetric=*/true));
  return Dequantize(Quantize(real, format), format);
}

Value Writer::Operand(TensorId id) {
  return graph_[id].quantization.empty() || CarrierOf(id) ? Real(id) : Rounded(id, Real(id));
}

Value Writer::Number(TensorId id) {
  return IsNarrowPlain(graph_[id]) ? Cast(Stored(id), kInt32) : Real(id);
}

// Leaves out the ends that rounding to the tensor's codes enforces anyway.
Value Writer::Clamp(TensorId id, Value value, Range clamp) {
  const Tensor& tensor = graph_[id];
  DataType type = IsNarrowPlain(tensor) ? kInt32 : tensor.type;
  if (!tensor.quantization.empty()) {
    type = kFloat32;
    const Range range = FormatOf(id).range();
    const float half_step = FormatOf(id).scale() / 2;
    if (!CarrierOf(id)) {
      // An operator that prescribes its range cannot leave it.
      const bool is_prescribed = FormatOf(id) == Format::Fixed(OutputRange::kUnit, tensor.type);
      if (!is_prescribed) clamp = ComposeClamps(clamp, range);
    } else {
      if (clamp.min < range.min + half_step) clamp.min = -INFINITY;
      if (clamp.max > range.max - half_step) clamp.max = INFINITY;
    }
  }
  const auto bound = [&](float end) {
    const double most = type == kFloat32 ? INFINITY : (type == kInt64 ? 0x1p62 : INT32_MAX);
    return std::isinf(end) ? kNoValue : Scalar(std::clamp<double>(end, -most, most), type);
  };
  if (clamp == Range{-INFINITY, INFINITY}) return value;
  if (clamp == Range{0, INFINITY} && type == kFloat32) return Add("Relu", {value});
  return Add("Clip", {value, bound(clamp.min), bound(clamp.max)});
}

// Only what was written just now, since an exporter may pass an earlier value on.
void Writer::Name(Value value, const Node& node, TensorId id) {
  if (program_.body.operations.empty()) return;
  Operation& last = program_.body.operations.back();
  if (last.outputs[0] != value || last.name != node.name + "/" + last.type) return;
  program_[value].name = graph_[id].name;
  if (last.type != "DequantizeLinear") last.name = node.name;
}

void Writer::SetReal(const Node& node, Value value, int output) {
  const TensorId id = node.outputs[output];
  Name(value, node, id);
  const Range clamp = ClampOf(graph_, node);
  if (graph_[id].quantization.empty()) {
    forms_[Index(id)].stored = Clamp(id, value, clamp);
    return;
  }
  const std::optional<Format> carrier = CarrierOf(id);
  // ONNX Runtime fuses no layer that has a clamp before its QuantizeLinear, where TensorRT wants
  // it. Rounding both before and after gives the same codes.
  if (carrier && carrier->type == kUInt8 && IsLayer(node)) {
    const Value codes = Quantize(value, *carrier);
    const Value real = Dequantize(codes, *carrier);
    value = Clamp(id, real, clamp);
    forms_[Index(id)].carried = value == real ? codes : Quantize(value, *carrier);
    return;
  }
  value = Clamp(id, value, clamp);
  forms_[Index(id)].carried = carrier ? Quantize(value, *carrier) : value;
}

void Writer::SetNumber(const Node& node, Value value, int output) {
  const TensorId id = node.outputs[output];
  if (!IsNarrowPlain(graph_[id])) return SetReal(node, value, output);
  SetStored(node, Cast(Clamp(id, value, ClampOf(graph_, node)), graph_[id].type), output);
}

void Writer::SetStored(const Node& node, Value value, int output) {
  Name(value, node, node.outputs[output]);
  forms_[Index(node.outputs[output])].stored = value;
}

void Writer::Alias(TensorId id, TensorId same) {
  if (graph_[same].is_constant()) Stored(same);
  forms_[Index(id)] = forms_[Index(same)];
}

void Writer::Choose(TensorId id, TensorId condition, TensorId if_true, TensorId if_false) {
  Forms& forms = forms_[Index(id)];
  if (graph_[id].quantization.empty()) {
    forms.stored = Add(kChoice, {Stored(condition), Stored(if_true), Stored(if_false)});
  } else {
    forms.carried = Add(kChoice, {Stored(condition), Carried(if_true), Carried(if_false)});
  }
}

void Writer::DeclareOutputs() {
  Values& outputs = program_.body.outputs;
  for (const TensorId id : graph_.outputs) {
    set_prefix(graph_[id].name);
    Value value = Stored(id);
    const bool is_input = std::ranges::count(program_.inputs, value) > 0;
    const bool is_taken = is_input || std::ranges::count(outputs, value) > 0;
    if (program_[value].is_constant() || (is_taken && program_[value].name != graph_[id].name))
      value = Add("Identity", {value});
    if (!is_input || program_[value].name != graph_[id].name) {
      program_[value] = {graph_[id].name, graph_[id].type};
      program_[value].SetDims(graph_[id].dims());
    }
    outputs.push_back(value);
  }
}

}  // namespace octavo::onnx_export
