// Cuts a part out of an ONNX graph, before any of its operators or constants is read.

#pragma once

#include "graph/edit/cut.h"

namespace onnx {
class GraphProto;
}

namespace octavo::onnx {

// A new input gets its type and shape from the first of these that knows them: the file's
// `value_info`, the part before it, or a layer that reads it. Failing those, it has no shape.
Part CutGraph(::onnx::GraphProto& graph, const Cut& cut);

}  // namespace octavo::onnx
