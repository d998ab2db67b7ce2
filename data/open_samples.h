// The extents that a sample gives to a model's open axes.

#pragma once

#include <optional>

#include "data/array.h"
#include "data/samples.h"
#include "graph/ir/graph.h"

namespace octavo {

inline bool IsOpen(const TensorView& tensor, int axis) {
  return (tensor.open_axes >> axis & 1) != 0;
}

// The shape of one sample in an array, for a tensor that has `open_axes`. Nothing if none fits.
std::optional<Shape> FitOpenAxes(const Extents& array, const TensorView& tensor);

// "[1, any, 6]"
std::string DescribeOpenShape(const TensorView& tensor);

// Reads an input in the sample's own shape, which `tensor` then has.
Bytes ReadSample(const Samples& samples, size_t sample, size_t input, TensorView& tensor);

// By axis of the graph. Those that the sample does not set keep their present extents.
Ints ExtentsOf(const Graph& graph, const Samples& samples, size_t sample);

// Those of a sample of middling size.
Ints UsualExtents(const Graph& graph, const Samples& samples);

}  // namespace octavo
