// Resize, and its forerunner Upsample.

#include <algorithm>
#include <cmath>

#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

enum class Mapping : uint8_t { kHalfPixel, kPyTorch, kAlignCorners, kAsymmetric, kTensorFlow };

struct Target {
  Shape shape;
  Floats zoom;
};

std::vector<double> NumbersOrNone(NodeReader& node, size_t index, const char* role) {
  const TensorId id = node.OptionalInput(index);
  return id == kNoTensor ? std::vector<double>() : node.Numbers(id, role);
}

Target ReadTarget(NodeReader& node, const Shape& input, bool early) {
  std::vector<double> scales = NumbersOrNone(node, early ? 1 : 2, "scales");
  if (const Floats* listed = node.Find<Floats>("scales"))
    scales.assign(listed->begin(), listed->end());
  const std::vector<double> sizes = NumbersOrNone(node, 3, "sizes");
  Ints axes = node.IntList("axes");
  if (axes.empty()) axes = AxesBetween(0, input.rank());
  if (scales.empty() == sizes.empty() || scales.size() + sizes.size() != axes.size()) {
    throw Error("it has {} scales and {} sizes, expected {} of one kind", scales.size(),
                sizes.size(), axes.size());
  }
  Target target{input, Floats(input.rank(), 1)};
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = ResolveAxis(axes[i], input.rank());
    const auto from = static_cast<float>(input[axis]);
    const double extent =
        scales.empty() ? sizes[i] : std::floor(static_cast<float>(scales[i]) * from);
    if (!(extent >= 1 && extent <= INT32_MAX))
      throw Error("axis {} would have extent {}", axis, extent);
    target.shape[axis] = static_cast<int32_t>(extent);
    target.zoom[axis] =
        scales.empty() ? static_cast<float>(extent) / from : static_cast<float>(scales[i]);
  }
  return target;
}

// `from`, `to` and `zoom` are [height, width].
Attributes Describe(NodeReader& node, bool early, bool nearest, const Ints& from, const Ints& to,
                    const Floats& zoom) {
  const auto mapping =
      early ? Mapping::kAsymmetric
            : static_cast<Mapping>(node.Choice("coordinate_transformation_mode",
                                               {"half_pixel", "pytorch_half_pixel", "align_corners",
                                                "asymmetric", "tf_half_pixel_for_nn"}));
  using ops::Rounding;
  constexpr Rounding kRoundings[] = {Rounding::kHalfDown, Rounding::kHalfUp, Rounding::kDown,
                                     Rounding::kUp};
  Rounding rounding =
      early ? Rounding::kDown
            : kRoundings[node.Choice("nearest_mode",
                                     {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})];
  if (mapping == Mapping::kTensorFlow) {  // It lies half a pixel further on than half_pixel.
    if (!nearest || rounding != Rounding::kDown)
      throw Error("tf_half_pixel_for_nn is supported only with nearest_mode 'floor'");
    rounding = Rounding::kHalfUp;
  }
  bool whole = true;
  for (size_t i = 0; i < 2; ++i) {
    whole = whole && zoom[i] == static_cast<float>(to[i]) / static_cast<float>(from[i]);
    if (mapping == Mapping::kPyTorch && to[i] == 1 && from[i] > 1) {
      throw Error("pytorch_half_pixel to an extent of 1 is not supported");
    }
    if (early && nearest && zoom[i] < 1)
      throw Error("shrinking by nearest is not supported before opset 11");
  }
  // Runtimes disagree on where the far corner then lies.
  if (mapping == Mapping::kAlignCorners && !whole) {
    throw Error("align_corners with a scale that gives a fractional size is not supported");
  }
  auto coordinates = ops::Coordinates::kHalfPixel;
  if (mapping == Mapping::kAlignCorners) coordinates = ops::Coordinates::kAlignCorners;
  if (mapping == Mapping::kAsymmetric) coordinates = ops::Coordinates::kAsymmetric;
  Attributes attributes = {
      {ops::kSize, to}, {ops::kCoordinates, coordinates}, {ops::kExactPositions, true}};
  if (!whole) attributes.Set(ops::kZoom, zoom);
  if (nearest) attributes.Set(ops::kRounding, rounding);
  return attributes;
}

void TranslateResize(NodeReader& node) {
  const bool early = node.opset() < 11;
  const bool nearest = node.Choice("mode", {"nearest", "linear"}) == 0;
  node.Require("antialias", 0);
  node.Choice("keep_aspect_ratio_policy", {"stretch"});
  // These and the region matter only to the cubic and cropping forms.
  for (const char* name : {"cubic_coeff_a", "exclude_outside", "extrapolation_value"})
    node.Ignore(name);
  node.OptionalInput(1);
  const TensorId x = node.Input(0);
  const Shape input = node.shape(x);
  const int rank = input.rank();
  const Target target = ReadTarget(node, input, early);
  const bool channels_last = rank == 4 && target.zoom[1] != 1;
  const TensorId image = channels_last ? x : node.ToImage(x);
  if (target.zoom[0] != 1 || target.zoom[channels_last ? 3 : 1] != 1) {
    throw Error("resizing the batch or the channels is not supported");
  }
  const int width = channels_last ? 2 : rank - 1;
  const Attributes attributes =
      Describe(node, early, nearest, {node.shape(image)[1], input[width]},
               {rank == 3 ? 1 : target.shape[width - 1], target.shape[width]},
               {target.zoom[width - 1], target.zoom[width]});
  const TensorId result =
      node.Add(nearest ? ops::kResizeNearest : ops::kResizeBilinear, {image}, attributes);
  node.SetOutput(channels_last ? result : node.FromImage(result, rank));
}

}  // namespace

Translators ResizeTranslators() {
  return {{"Resize", TranslateResize, kTakesCodes}, {"Upsample", TranslateResize, kTakesCodes}};
}

}  // namespace octavo::onnx
