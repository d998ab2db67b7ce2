// Writes one node as TensorFlow Lite operators. An exporter throws an Error that says why it
// cannot, of kind kUnsupported if the node might do with other types, weights or scales.

#pragma once

#include <initializer_list>

#include "formats/tflite/model_writer.h"
#include "formats/tflite/vocabulary.h"
#include "support/error.h"

namespace octavo::tflite {

struct Exporter {
  const Family* family;
  void (*write)(ModelWriter& writer, const Node& node);
};

std::vector<Exporter> LayerExporters();
std::vector<Exporter> ElementwiseExporters();
std::vector<Exporter> MovementExporters();
std::vector<Exporter> ConversionExporters();
std::vector<Exporter> ResizeExporters();

// The LSTM's first state is variables that are assigned its last.
void ExportLstm(ModelWriter& writer, const Node& node);

// Null if TensorFlow Lite's operator computes the same.
const char* WhyNoFusedLstm(const ModelWriter& writer, const Node& node);

// Such an Error if the type of the node's first input is one of these.
void RefuseTypes(const ModelWriter& writer, const Node& node,
                 std::initializer_list<DataType> types);

// ADD, SUB, MUL or DIV. Gives `output`.
TensorId WriteArithmetic(ModelWriter& writer, BuiltinOperator code, TensorId a, TensorId b,
                         TensorId output,
                         ActivationFunctionType activation = ActivationFunctionType::NONE,
                         bool power_of_two = false);

// An operator without options, of `a` and a number.
TensorId WriteWithScalar(ModelWriter& writer, BuiltinOperator code, TensorId a, double b);

// -1 where an integer is negative, and 0 elsewhere.
TensorId WriteIfNegative(ModelWriter& writer, TensorId integers);

// The real values of `codes`, in float32. Gives `output`.
TensorId WriteDequantize(ModelWriter& writer, TensorId codes, TensorId output);

// The codes themselves, in float32.
TensorId WriteCodesAsFloat(ModelWriter& writer, TensorId codes);

// Calls `write` with the tensor to write and the activation to fuse. A clamp that is none of
// theirs, or that the operator cannot fuse, follows as a maximum and a minimum.
void WriteClamped(ModelWriter& writer, const Node& node, bool can_fuse,
                  const std::function<void(TensorId, ActivationFunctionType)>& write);

}  // namespace octavo::tflite
