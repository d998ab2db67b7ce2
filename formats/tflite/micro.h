// What TensorFlow Lite Micro's own kernels compute. It has fewer operators than TensorFlow Lite,
// and fewer types for each. Some kernels abort on an operand that they do not take, or misread it.

#pragma once

#include "formats/tflite/model_writer.h"

namespace octavo::tflite {

// An Error of kind kUnsupported unless it computes the operator rightly.
void CheckForMicro(const Graph& graph, const OperatorRecord& record);

// Whether it has the operator for data of this type.
bool MicroHas(BuiltinOperator code, DataType type);

// The most inputs that its CONCATENATION takes.
inline constexpr size_t kMaxConcatInputs = 10;

}  // namespace octavo::tflite
