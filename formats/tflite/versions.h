// The version of each operator that a .tflite file declares.

#pragma once

#include "formats/tflite/model_writer.h"

namespace octavo::tflite {

// The oldest version of TensorFlow Lite's kernel that computes this operator rightly. A runtime
// refuses a version that is newer than its own, where it might otherwise run the wrong kernel.
int32_t VersionOf(const Graph& graph, const OperatorRecord& record, const Operator& encoded);

// Whether kernels before TensorFlow Lite 2.13 compute it wrongly, with no version to tell them by.
// A file with such an operator lists kGateCode at kGateVersion, which they lack. They refuse a file
// for any code that it lists, used or not.
bool NeedsGate(const Graph& graph, const OperatorRecord& record);
inline constexpr BuiltinOperator kGateCode = BuiltinOperator::FULLY_CONNECTED;
inline constexpr int32_t kGateVersion = 10;

}  // namespace octavo::tflite
