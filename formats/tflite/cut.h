// Chooses the operators of a TensorFlow Lite subgraph that are to be translated.

#pragma once

#include "graph/edit/cut.h"
#include "schema/tflite_generated.h"

namespace octavo::tflite {

// All of them for an empty cut. Its tensors are the subgraph's indices, and are not yet checked.
Part ChoosePart(const Model& model, const SubGraph& subgraph, const Cut& cut = {});

}  // namespace octavo::tflite
