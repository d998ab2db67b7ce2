// Stands between a graph's tensors and a program's values, and so decides the QDQ form. Exporters
// read real values and give real values; the conversions around them are written here.

#pragma once

#include "formats/onnx/export_program.h"
#include "graph/ir/format.h"

namespace octavo::onnx_export {

// How 8-bit tensors are written.
enum class Codes : uint8_t {
  // As uint8, which ONNX Runtime fuses everywhere, and whose products saturate on no processor.
  kUnsigned,
  // Likewise, but weights stay int8, which is faster where it does not saturate.
  kSignedWeights,
  // As int8 with the zero point 0, and with float biases, which is all that TensorRT takes. A
  // tensor with another zero point stays float, unless a layer reads it. So does any of 16 bits.
  kSymmetric,
};

class Writer : public ProgramBuilder {
 public:
  // Declares the inputs.
  Writer(Program& program, const Graph& graph, Codes codes);

  const Graph& graph() const { return graph_; }
  Codes codes() const { return codes_; }
  GraphNode View(const Node& node) const { return {graph_, node}; }

  // The real values of a quantized tensor, and any other as it is. Each call dequantizes anew,
  // since runtimes fuse a DequantizeLinear only into its one reader.
  Value Real(TensorId id);
  // The same for an operand of a layer, which must come from codes.
  Value Operand(TensorId id);
  // As Real, but in int32 for the narrower plain types, which few of ONNX's kernels take.
  Value Number(TensorId id);
  // Its stored numbers, in its own type.
  Value Stored(TensorId id);

  // The real values of a constant, in its own type.
  Value Literal(Tensor constant) { return Join(Split(std::move(constant))); }
  // Those of a layer's constant weights, transposed. Layers that share them go on doing so.
  Value Weights(TensorId id, const Ints& permutation, bool as_unsigned);
  // `real` as a layer would read it, if it were stored like `id`. For steps within an exporter.
  Value Rounded(TensorId id, Value real);

  // Each gives the node's result in the form that its namesake above reads, before the clamp.
  void SetReal(const Node& node, Value value, int output = 0);
  void SetNumber(const Node& node, Value value, int output = 0);
  void SetStored(const Node& node, Value value, int output = 0);
  void Alias(TensorId id, TensorId same);
  // The tensor is one of two others that are stored like it.
  void Choose(TensorId id, TensorId condition, TensorId if_true, TensorId if_false);

  void DeclareOutputs();

 private:
  // What stands for an activation. Either may be missing until it is asked for.
  struct Forms {
    Value stored = kNoValue;
    Value carried = kNoValue;  // Of a quantized one: in the format that CarrierOf gives.
  };
  // A constant, with the scale, zero point and options that dequantize it.
  struct Parts {
    Values operands;
    Options options = {};
  };

  Parts Split(Tensor constant);
  Value Join(const Parts& parts);
  Format FormatOf(TensorId id) const { return Format::Of(graph_[id]); }
  // Nothing for a tensor that travels as floats.
  std::optional<Format> CarrierOf(TensorId id) const;
  Value Carried(TensorId id);
  Value Quantize(Value real, const Format& format);
  Value Dequantize(Value codes, const Format& format);
  Value Clamp(TensorId id, Value value, Range clamp);
  void Name(Value value, const Node& node, TensorId id);

  const Graph& graph_;
  Codes codes_;
  std::vector<Forms> forms_;
  std::map<std::tuple<TensorId, Ints, bool>, Parts> weights_;
};

}  // namespace octavo::onnx_export
