#include "data/open_samples.h"

#include <algorithm>

#include "graph/edit/open_axes.h"
#include "support/error.h"

namespace octavo {
namespace {

// Lines the array's last axes up with `axes` of the tensor. One more may count the samples, or else
// a first axis that is fixed may hold several.
std::optional<Shape> LineUp(const Extents& array, const TensorView& tensor, const Ints& axes) {
  if (array.size() != axes.size() && array.size() != axes.size() + 1) return {};
  const size_t extra = array.size() - axes.size();
  Shape shape = tensor.shape;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t extent = array[extra + i];
    if (extent < 1 || extent > INT32_MAX) return {};
    if (IsOpen(tensor, axes[i])) {
      shape[axes[i]] = static_cast<int32_t>(extent);
    } else if (axes[i] == 0 && extra == 0 ? extent % shape[0] != 0 : extent != shape[axes[i]]) {
      return {};
    }
  }
  return shape;
}

}  // namespace

std::optional<Shape> FitOpenAxes(const Extents& array, const TensorView& tensor) {
  Ints all;
  Ints longer;  // Without the axes that are always 1.
  for (int axis = 0; axis < tensor.shape.rank(); ++axis) {
    all.push_back(axis);
    if (IsOpen(tensor, axis) || tensor.shape[axis] != 1) longer.push_back(axis);
  }
  if (const std::optional<Shape> shape = LineUp(array, tensor, all)) return shape;
  if (const std::optional<Shape> shape = LineUp(Squeezed(array), tensor, longer)) return shape;
  return LineUp(array, tensor, longer);
}

std::string DescribeOpenShape(const TensorView& tensor) {
  std::string text;
  for (int axis = 0; axis < tensor.shape.rank(); ++axis)
    text += (axis == 0 ? "" : ", ") +
            (IsOpen(tensor, axis) ? "any" : std::to_string(tensor.shape[axis]));
  return "[" + text + "]";
}

Bytes ReadSample(const Samples& samples, size_t sample, size_t input, TensorView& tensor) {
  tensor.shape = samples.ShapeOf(sample, input).value_or(tensor.shape);
  tensor.open_axes = 0;
  Bytes stored(tensor.bytes());
  samples.Read(sample, input, tensor, stored);
  return stored;
}

Ints ExtentsOf(const Graph& graph, const Samples& samples, size_t sample) {
  Ints extents = ExtentsOf(graph);
  std::vector<const Tensor*> set_by(extents.size());
  for (size_t i = 0; !extents.empty() && i < graph.inputs.size(); ++i) {
    const std::optional<Shape> shape = samples.ShapeOf(sample, i);
    const Tensor& input = graph[graph.inputs[i]];
    for (int axis = 0; shape && axis < input.open_shape.rank(); ++axis) {
      const int open = input.open_shape[axis].AsAxis();
      if (open < 0) continue;
      const OpenAxis& own = graph.axes[open];
      WithContext(fmt::format("sample {}", samples.Number(sample)), [&] {
        ThrowIfFailed(
            CheckExtent({own.name.c_str(), own.kind, 1, own.bound}, (*shape)[axis], own.bound));
        if (set_by[open] == nullptr || extents[open] == (*shape)[axis]) return;
        throw Error("axis '{}' is {} in input '{}', and {} in input '{}'", own.name, extents[open],
                    set_by[open]->name, (*shape)[axis], input.name);
      });
      extents[open] = (*shape)[axis];
      set_by[open] = &input;
    }
  }
  return extents;
}

Ints UsualExtents(const Graph& graph, const Samples& samples) {
  std::vector<std::pair<double, Ints>> sized;
  for (const size_t sample : SpreadIndices(samples.size(), 63)) {
    auto& [size, extents] = sized.emplace_back(1, ExtentsOf(graph, samples, sample));
    for (const int32_t extent : extents) size *= extent;
  }
  std::ranges::sort(sized);
  return sized[sized.size() / 2].second;
}

}  // namespace octavo
