#include "formats/onnx/window.h"

#include <algorithm>

#include "graph/ir/open_shapes.h"
#include "runtime/ops/all.h"

namespace octavo::onnx {

Window::Window(NodeReader& node, const Ints& taps)
    : auto_pad_(static_cast<AutoPad>(
          node.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}))) {
  const size_t axes = taps.size();
  const Ints strides = Spatial("strides", node.IntList("strides"), axes, 1);
  const Ints dilations = Spatial("dilations", node.IntList("dilations"), axes, 1);
  Ints pads = Spatial("pads", node.IntList("pads"), 2 * axes, 0);
  if (auto_pad_ != AutoPad::kNone) pads.assign(2 * axes, 0);
  for (size_t i = 0; i < axes; ++i)
    slides.push_back({taps[i], strides[i], dilations[i], pads[i], pads[axes + i]});
}

void Window::SharePadding(size_t axis, const Dim& total) {
  const Dim half = auto_pad_ == AutoPad::kSameUpper ? FloorDivide(total, 2) : CeilDivide(total, 2);
  slides[axis].before = Max(half, 0);
  slides[axis].after = total - slides[axis].before;
}

void Window::ResolveSame(const Dims& input) {
  for (size_t axis = 0; same() && axis < slides.size(); ++axis)
    SharePadding(axis, SamePadding(input[2 + axis], slides[axis].span(), slides[axis].stride));
}

Attributes Window::PlaneAttributes() const {
  const Slide down = rows();
  const Slide& across = slides.back();
  const Ints strides = {down.stride, across.stride};
  const Ints dilations = {down.dilation, across.dilation};
  const Dims padding = {down.before, down.after, across.before, across.after};
  Attributes attributes;
  if (strides != Ints{1, 1}) attributes.Set(ops::kStrides, strides);
  if (dilations != Ints{1, 1}) attributes.Set(ops::kDilations, dilations);
  if (padding != Dims(4)) attributes.Set(ops::kPadding, padding);
  return attributes;
}

size_t SpatialAxes(const NodeReader& node, TensorId input) {
  const int rank = node.rank(input);
  if (rank < 3 || rank > 5)
    throw Error("rank {} is not supported, only one to three spatial axes", rank);
  return rank - 2;
}

Ints Spatial(const std::string& name, const Ints& values, size_t axes, int32_t least) {
  Ints result = values;
  if (result.empty()) result.assign(axes, least);
  if (result.size() != axes)
    throw Error("attribute '{}' has {} values, expected {}", name, values.size(), axes);
  if (std::ranges::min(result) < least)
    throw Error("attribute '{}' holds {}", name, std::ranges::min(result));
  return result;
}

TensorId PadAxis(Builder& builder, TensorId x, int axis, const Dim& before, const Dim& after,
                 TensorId fill) {
  Dims amounts(2 * builder.rank(x));
  amounts[2 * axis] = Max(before, 0);
  amounts[2 * axis + 1] = Max(after, 0);
  if (amounts[2 * axis] != 0 || amounts[2 * axis + 1] != 0) {
    const Attributes attributes = {{ops::kAmounts, amounts}};
    x = fill == kNoTensor ? builder.Add(ops::kPad, {x}, attributes)
                          : builder.Add(ops::kPad, {x, fill}, attributes);
  }
  if (before.range().min >= 0 && after.range().min >= 0) return x;
  return builder.Slice(x, axis, Max(0 - before, 0), builder.dims(x)[axis] + Min(after, 0));
}

std::vector<TensorId> Taps(NodeReader& node, TensorId x, int axis, const Slide& slide,
                           TensorId fill) {
  Dims shape = node.dims(x);
  const Dim count = slide.Count(shape[axis]);
  if (count.value() < 1) {
    throw Error("a window of {} does not fit an extent of {} and its padding", slide.span(),
                shape[axis].value());
  }
  shape[axis] = count;
  const TensorId padded = PadAxis(node, x, axis, slide.before, slide.after, fill);
  // Folding a tap of a constant copies all of it.
  if (const ConstantData& data = node.graph()[padded].data)
    node.importer().budget().Require(data->size() * slide.taps);
  std::vector<TensorId> taps;
  for (int64_t first = 0; first < slide.span(); first += slide.dilation) {
    const Dims ranges = RangesAlong(shape.rank(), axis, first,
                                    (count - 1) * slide.stride + first + 1, slide.stride);
    // The reshape gives all taps one expression for an open extent.
    taps.push_back(node.Reshape(node.Slice(padded, ranges), shape));
    node.Charge();
  }
  return taps;
}

}  // namespace octavo::onnx
