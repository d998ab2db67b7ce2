// The same values in a wider type, for a runtime whose kernels keep one type throughout.

#pragma once

#include "graph/edit/builder.h"

namespace octavo {

// Whether it is int16 with a zero point, which few kernels take. False for kNoTensor.
bool IsOffsetInt16(const Graph& graph, TensorId id);

// A new int16 tensor with the scale of `id` and no zero point, unless `id` is int16 itself.
TensorId Int16Twin(Builder& builder, TensorId id);

// The real values of `id`, in its Int16Twin.
TensorId AsInt16(Builder& builder, TensorId id);

// For a constant bias.
TensorId AsInt64(Builder& builder, TensorId bias);

// Appends the node with float results in place of its quantized ones, and a `quantize` to each.
void AppendWithFloatResults(Builder& builder, Node node);

}  // namespace octavo
