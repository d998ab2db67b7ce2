// Expands the sparse form of a constant.

#pragma once

#include "graph/ir/graph.h"
#include "schema/tflite_generated.h"

namespace octavo::tflite {

// The dense elements of `tensor`, whose data holds only those that `sparsity` lists.
ConstantData Densify(const SparsityParameters& sparsity, const octavo::Tensor& tensor);

}  // namespace octavo::tflite
