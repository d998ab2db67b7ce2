// Resize, and its forerunner Upsample.

#include <algorithm>
#include <cmath>

#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

enum class Mapping : uint8_t { kHalfPixel, kPyTorch, kAlignCorners, kAsymmetric, kTensorFlow };

struct Target {
  Dims shape;
  Floats zoom;
  bool by_sizes;
};

// floor(scale * extent), which float32 gives exactly if the scale has few bits.
Dim Scale(const Dim& extent, float scale) {
  if (!extent.is_open())
    return SaturatingCast<int32_t>(std::floor(scale * static_cast<float>(extent.value())));
  constexpr float kSteps = 64;
  if (!(scale > 0 && scale <= kSteps) || scale * kSteps != std::floor(scale * kSteps))
    throw Error(ErrorKind::kOpenShape, "a scale of {} needs a fixed extent", scale);
  return FloorDivide(extent * static_cast<int32_t>(scale * kSteps), static_cast<int32_t>(kSteps));
}

Target ReadTarget(NodeReader& node, const Dims& input, bool early) {
  std::vector<double> scales;
  if (const TensorId id = node.OptionalInput(early ? 1 : 2); id != kNoTensor)
    scales = node.Numbers(id, "scales");
  if (const Floats* listed = node.Find<Floats>("scales"))
    scales.assign(listed->begin(), listed->end());
  const Dims sizes = node.DimsOrInput("sizes", 3);
  Ints axes = node.IntList("axes");
  if (axes.empty()) axes = AxesBetween(0, input.rank());
  if (scales.empty() == sizes.empty() || scales.size() + sizes.size() != axes.size()) {
    throw Error("it has {} scales and {} sizes, expected {} of one kind", scales.size(),
                sizes.size(), axes.size());
  }
  Target target{input, Floats(input.rank(), 1), scales.empty()};
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = ResolveAxis(axes[i], input.rank());
    const Dim extent =
        scales.empty() ? sizes[i] : Scale(input[axis], static_cast<float>(scales[i]));
    if (extent.value() < 1) throw Error("axis {} would have extent {}", axis, extent.value());
    target.shape[axis] = extent;
    target.zoom[axis] = scales.empty() ? static_cast<float>(extent.value()) /
                                             static_cast<float>(input[axis].value())
                                       : static_cast<float>(scales[i]);
  }
  return target;
}

// `from` and `target` are [height, width].
Attributes Describe(NodeReader& node, bool early, bool nearest, const Dims& from,
                    const Target& target) {
  const auto& [to, zoom, by_sizes] = target;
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
    const float ratio = static_cast<float>(to[i].value()) / static_cast<float>(from[i].value());
    whole =
        whole && zoom[i] == ratio && (by_sizes || !from[i].is_open() || ratio == std::floor(ratio));
    if (mapping == Mapping::kPyTorch && to[i].value() == 1 && (from[i].value() > 1 || to[i] == 1) &&
        from[i] != 1) {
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
  const Dims input = node.dims(x);
  const int rank = input.rank();
  const Target target = ReadTarget(node, input, early);
  const auto changes = [&](int axis) {
    if (target.zoom[axis] == 1 && target.shape[axis] != input[axis])
      throw Error(ErrorKind::kOpenShape, "it would resize axis {} at some extents", axis);
    return target.zoom[axis] != 1;
  };
  const bool channels_last = rank == 4 && changes(1);
  const TensorId image = channels_last ? x : node.ToImage(x);
  if (changes(0) || changes(channels_last ? 3 : 1)) {
    throw Error("resizing the batch or the channels is not supported");
  }
  const int width = channels_last ? 2 : rank - 1;
  const Attributes attributes =
      Describe(node, early, nearest, {node.dims(image)[1], input[width]},
               {{rank == 3 ? 1 : target.shape[width - 1], target.shape[width]},
                {target.zoom[width - 1], target.zoom[width]},
                target.by_sizes});
  const TensorId result =
      node.Add(nearest ? ops::kResizeNearest : ops::kResizeBilinear, {image}, attributes);
  node.SetOutput(channels_last ? result : node.FromImage(result, rank));
}

}  // namespace

Translators ResizeTranslators() {
  return {{"Resize", TranslateResize, kTakesCodes}, {"Upsample", TranslateResize, kTakesCodes}};
}

}  // namespace octavo::onnx
