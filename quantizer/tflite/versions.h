// The version of each operator that a .tflite file declares.

#pragma once

#include "quantizer/tflite/model_writer.h"

namespace octavo::tflite {

// The oldest version of TensorFlow Lite's kernel that computes this operator rightly. A runtime
// refuses a version that is newer than its own, where it might otherwise run the wrong kernel.
int32_t VersionOf(const Graph& graph, const OperatorRecord& record, const Operator& encoded);

}  // namespace octavo::tflite
