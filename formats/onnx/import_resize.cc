// Resize, and its forerunner Upsample.

#include <algorithm>
#include <cmath>
#include <optional>

#include "formats/onnx/translators.h"
#include "graph/edit/sampling.h"

namespace octavo::onnx {
namespace {

enum class Mapping : uint8_t {
  kHalfPixel,
  kPyTorch,
  kAlignCorners,
  kAsymmetric,
  kTensorFlow,
  kSymmetric,
  kCrop
};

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

// One scale for all the axes, with which the image fits inside `sizes`, or else covers them.
Target KeepAspect(const Dims& input, const Ints& axes, const Dims& sizes, bool inside) {
  Floats ratios;
  for (size_t i = 0; i < axes.size(); ++i) {
    ratios.push_back(static_cast<float>(sizes[i].fixed()) /
                     static_cast<float>(input[ResolveAxis(axes[i], input.rank())].fixed()));
  }
  const float scale = inside ? std::ranges::min(ratios) : std::ranges::max(ratios);
  Target target{input, Floats(input.rank(), 1), false};
  for (const int axis : ResolveAxes(axes, input.rank())) {
    const float extent = std::round(scale * static_cast<float>(input[axis].fixed()));
    if (extent < 1) throw Error("axis {} would have extent {}", axis, extent);
    target.shape[axis] = SaturatingCast<int32_t>(extent);
    target.zoom[axis] = scale;
  }
  return target;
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
  const size_t policy =
      node.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy != 0 && !sizes.empty()) return KeepAspect(input, axes, sizes, policy == 1);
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

Mapping ReadMapping(NodeReader& node) {
  return static_cast<Mapping>(
      node.Choice("coordinate_transformation_mode",
                  {"half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric",
                   "tf_half_pixel_for_nn", "half_pixel_symmetric", "tf_crop_and_resize"}));
}

// Whether the zoom along an axis is the ratio of its extents, at all extents.
bool IsWhole(const Dim& from, const Target& target, size_t axis) {
  const float ratio =
      static_cast<float>(target.shape[axis].value()) / static_cast<float>(from.value());
  return target.zoom[axis] == ratio &&
         (target.by_sizes || !from.is_open() || ratio == std::floor(ratio));
}

// Runtimes disagree on where the far corner otherwise lies.
void CheckCorners(Mapping mapping, bool whole) {
  if (mapping == Mapping::kAlignCorners && !whole)
    throw Error("align_corners with a scale that gives a fractional size is not supported");
}

// Whether our resize operators cannot place the pixels along this axis.
bool NeedsFilter(Mapping mapping, const Dim& from, const Target& target, size_t axis) {
  const Dim& to = target.shape[axis];
  if (mapping == Mapping::kPyTorch)
    return to.value() == 1 && (from.value() > 1 || to == 1) && from != 1;
  return mapping == Mapping::kCrop ||
         (mapping == Mapping::kSymmetric && !IsWhole(from, target, axis));
}

// `from` and `target` are [height, width].
Attributes Describe(NodeReader& node, bool early, bool nearest, const Dims& from,
                    const Target& target) {
  const auto& [to, zoom, by_sizes] = target;
  const Mapping mapping = early ? Mapping::kAsymmetric : ReadMapping(node);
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
    whole = whole && IsWhole(from[i], target, i);
    if (early && nearest && zoom[i] < 1)
      throw Error("shrinking by nearest is not supported before opset 11");
  }
  CheckCorners(mapping, whole);
  auto coordinates = ops::Coordinates::kHalfPixel;
  if (mapping == Mapping::kAlignCorners) coordinates = ops::Coordinates::kAlignCorners;
  if (mapping == Mapping::kAsymmetric) coordinates = ops::Coordinates::kAsymmetric;
  Attributes attributes = {
      {ops::kSize, to}, {ops::kCoordinates, coordinates}, {ops::kExactPositions, true}};
  if (!whole) attributes.Set(ops::kZoom, zoom);
  if (nearest) attributes.Set(ops::kRounding, rounding);
  return attributes;
}

// Any resize but a nearest one, as a product with a matrix along each axis. Nodes compute the
// matrix, so it folds into a constant where the extents are fixed, and follows them where not.
class Filter {
 public:
  Filter(NodeReader& node, bool cubic, bool antialias, Target target)
      : node_(node),
        cubic_(cubic),
        antialias_(antialias),
        excludes_outside_(node.Int("exclude_outside", 0) != 0),
        slope_(node.Real("cubic_coeff_a", -0.75F)),
        mapping_(ReadMapping(node)),
        target_(std::move(target)) {
    if (mapping_ == Mapping::kTensorFlow)
      throw Error("tf_half_pixel_for_nn is supported only with nearest_mode 'floor'");
  }

  TensorId Apply(TensorId x) {
    if (node_.type(x) != DataType::kFloat32)
      throw Error("its mode is not supported for {}", Name(node_.type(x)));
    TensorId all_inside = kNoTensor;
    for (int axis = node_.rank(x); axis-- > 0;) {
      const Dim from = node_.dims(x)[axis];
      const std::optional<Region> region = ReadRegion(axis);
      if (target_.zoom[axis] == 1 && target_.shape[axis] == from && !region) continue;
      CheckCorners(mapping_, IsWhole(from, target_, axis));
      const Dim reach = Reach(from, axis);
      constexpr uint64_t kMostSteps = 32;  // Each leaves a constant of the size of Matrix's band.
      const int64_t band = std::min<int64_t>((reach * 2 * target_.shape[axis]).value(), INT32_MAX);
      node_.importer().budget().Require(kMostSteps * sizeof(float) * band);
      Dims amounts(2 * node_.rank(x));
      amounts.end()[-2] = amounts.end()[-1] = reach;
      const TensorId padded =
          node_.Add(ops::kPad, {node_.MoveAxis(x, axis, -1)},
                    {{ops::kAmounts, amounts}, {ops::kPadMode, ops::PadMode::kEdge}});
      const Value zoom(node_, Zoom(from, axis));
      Value centres(node_, Centres(from, target_.shape[axis], zoom, region));
      if (region) {
        const Value inside = centres.Within(0, from - 1).Along(axis, node_.rank(x));
        all_inside = all_inside == kNoTensor ? inside : inside.AtMost(all_inside);
        centres = centres.AtLeast(0).AtMost(from - 1);
      }
      x = node_.MoveAxis(Multiply(node_, padded, Matrix(from, reach, zoom, centres)), -1, axis);
      node_.Charge();
    }
    if (all_inside == kNoTensor) return x;
    return Value(node_, x).Where(all_inside, node_.Real("extrapolation_value", 0));
  }

 private:
  // The part of an axis that is cropped, as shares of the way from its first pixel to its last.
  struct Region {
    Value start;
    Value end;
  };

  std::optional<Region> ReadRegion(int axis) {
    if (mapping_ != Mapping::kCrop) return {};
    if (!target_.by_sizes) throw Error("cropping by scales is not supported");
    const int rank = target_.shape.rank();
    Ints axes = node_.Has("axes") ? node_.IntList("axes") : AxesBetween(0, rank);
    for (int32_t& own : axes) own = ResolveAxis(own, rank);
    const auto count = static_cast<int32_t>(axes.size());
    const auto place = static_cast<int32_t>(std::ranges::find(axes, axis) - axes.begin());
    const Value bounds(node_, node_.Input(1));
    if (bounds.dims() != Dims{2 * count}) throw Error("its region needs {} values", 2 * count);
    if (place == count) return {};
    const Region region{bounds.At(0, place), bounds.At(0, count + place)};
    const auto is = [&](TensorId id, double value) {
      return node_.graph()[id].is_constant() && node_.Numbers(id, "region")[0] == value;
    };
    if (is(region.start, 0) && is(region.end, 1) && target_.zoom[axis] == 1) return {};
    return region;
  }

  TensorId Number(const Dim& value) { return node_.Extents(DataType::kFloat32, {}, {value}); }
  TensorId Integer(const Dim& value) { return node_.Extents(DataType::kInt32, {}, {value}); }
  TensorId Real(TensorId x) { return node_.Cast(x, DataType::kFloat32); }

  // How many pixels on each side take part. Antialiasing stretches the kernel when it shrinks.
  Dim Reach(const Dim& from, int axis) const {
    const int32_t radius = cubic_ ? 2 : 1;
    if (!antialias_) return radius;
    if (target_.by_sizes) return Max(CeilDivide(from * radius, target_.shape[axis]), radius);
    return SaturatingCast<int32_t>(
        std::ceil(static_cast<float>(radius) / std::min(target_.zoom[axis], 1.0F)));
  }

  TensorId Zoom(const Dim& from, int axis) {
    return target_.by_sizes ? node_.Add(ops::kDiv, {Number(target_.shape[axis]), Number(from)})
                            : node_.Constant({}, {target_.zoom[axis]});
  }

  // Where each output lies in the input.
  TensorId Centres(const Dim& from, const Dim& to, const Value& zoom,
                   const std::optional<Region>& region) {
    const Value outputs(node_, Positions(node_, DataType::kFloat32, to));
    if (region) {
      const Value shares = to == 1 ? outputs + 0.5 : outputs / Max(to - 1, 1);
      return (shares * (region->end - region->start) + region->start) * (from - 1);
    }
    if (mapping_ == Mapping::kAlignCorners) return outputs * (from - 1) / Max(to - 1, 1);
    if (mapping_ == Mapping::kAsymmetric) return outputs / zoom;
    const Value centres = (outputs + 0.5) / zoom - 0.5;
    if (mapping_ == Mapping::kSymmetric) return centres - (zoom.Like(to) / zoom - from) * 0.5;
    return mapping_ == Mapping::kPyTorch ? centres * Less(1, to) : centres;
  }

  TensorId Kernel(const Value& distance) const {
    return cubic_ ? CubicWeight(distance, slope_) : distance.Clip(0, 1) * -1 + 1;
  }

  // [inputs, outputs], for an input that is padded by `reach` at both ends.
  TensorId Matrix(const Dim& from, const Dim& reach, const Value& zoom, const Value& centres) {
    const Dim to = centres.dims()[0];
    // No centre is below -1, so a cast finds the first pixel after each. Indices are integers from
    // there on, which quantizing cannot move.
    const TensorId shifted = centres + 1;
    const TensorId next = node_.Cast(shifted, DataType::kInt32);
    const TensorId fraction = node_.Add(ops::kSub, {shifted, Real(next)});
    // Only the band is computed: [taps, outputs].
    const TensorId taps =
        node_.Reshape(Positions(node_, DataType::kInt32, reach * 2), {reach * 2, 1});
    const TensorId rows = node_.Add(ops::kAdd, {taps, next});
    const TensorId offsets = Real(node_.Add(ops::kSub, {taps, Integer(reach - 1)}));
    Value distances = (Value(node_, offsets) - fraction).Apply(ops::kAbs);
    if (antialias_) distances = distances * zoom.Clip(0, 1);
    TensorId weights = Kernel(distances);
    if (excludes_outside_) {
      const TensorId inside =
          node_.Add(ops::kMinimum, {node_.Compare(ops::kLessEqual, Integer(reach), rows),
                                    node_.Compare(ops::kLess, rows, Integer(reach + from))});
      weights = node_.Select(inside, weights, Number(0));
    }
    weights = node_.Add(ops::kDiv, {weights, Reduce(node_, ops::kSum, weights, {0})});
    const TensorId zeros = node_.BroadcastTo(Number(0), {from + reach * 2, to});
    return node_.Add(ops::kScatterElements, {zeros, rows, weights});
  }

  NodeReader& node_;
  bool cubic_;
  bool antialias_;
  bool excludes_outside_;
  float slope_;  // Of the cubic, at a distance of 1.
  Mapping mapping_;
  Target target_;
};

// Resizes axes 1 and 2 of an image, which stand for these two axes of the target. -1 is for none.
TensorId ResizeImage(NodeReader& node, TensorId image, bool nearest, const Target& target, int rows,
                     int columns) {
  const Dims from = node.dims(image);
  const Target plane{{rows < 0 ? 1 : target.shape[rows], target.shape[columns]},
                     {rows < 0 ? 1 : target.zoom[rows], target.zoom[columns]},
                     target.by_sizes};
  return node.Add(nearest ? ops::kResizeNearest : ops::kResizeBilinear, {image},
                  Describe(node, node.opset() < 11, nearest, {from[1], from[2]}, plane));
}

// For a volume, or a resize of the channels: one axis after another, each as the width of an image.
TensorId ResizeEachAxis(NodeReader& node, TensorId x, bool nearest, const Target& target) {
  // Volumes are channels-last between convolutions.
  const bool moved = node.rank(x) == 5 && target.zoom[1] == 1;
  const Ints order = moved ? Ints{0, 2, 3, 4, 1} : AxesBetween(0, node.rank(x));
  if (moved) x = node.ChannelsLast(x);
  for (int place = 0; place < node.rank(x); ++place) {
    Dims shape = node.dims(x);
    if (target.zoom[order[place]] == 1 && target.shape[order[place]] == shape[place]) continue;
    const TensorId image = node.Reshape(
        x, {shape.elements(0, place), 1, shape[place], shape.elements(place + 1, shape.rank())});
    shape[place] = target.shape[order[place]];
    x = node.Reshape(ResizeImage(node, image, nearest, target, -1, order[place]), shape);
  }
  return moved ? node.ChannelsFirst(x) : x;
}

void TranslateResize(NodeReader& node) {
  enum class Mode : uint8_t { kNearest, kLinear, kCubic };
  const bool early = node.opset() < 11;
  const auto mode = static_cast<Mode>(node.Choice("mode", {"nearest", "linear", "cubic"}));
  const bool nearest = mode == Mode::kNearest;
  if (nearest) node.Require("antialias", 0);
  const bool antialias = node.Int("antialias", 0) != 0;
  // This and the region matter only to cropping.
  node.Ignore("extrapolation_value");
  node.OptionalInput(1);
  const TensorId x = node.Input(0);
  const Dims input = node.dims(x);
  const int rank = input.rank();
  const Target target = ReadTarget(node, input, early);
  bool filters = mode == Mode::kCubic || antialias;
  for (int axis = 0; axis < rank && !early; ++axis)
    filters = filters || NeedsFilter(ReadMapping(node), input[axis], target, axis);
  node.Ignore("nearest_mode");  // Unless it is that mode.
  if (filters) {
    if (nearest) throw Error("mode 'nearest' is not supported with these coordinates and sizes");
    if (early) throw Error("cubic and antialiasing modes are not supported before opset 11");
    return node.SetOutput(Filter(node, mode == Mode::kCubic, antialias, target).Apply(x));
  }
  // These matter only to a Filter.
  node.Ignore("cubic_coeff_a");
  node.Ignore("exclude_outside");
  const auto keeps = [&](int axis) {
    return target.zoom[axis] == 1 && target.shape[axis] == input[axis];
  };
  if ((rank == 3 || rank == 4) && keeps(0) && keeps(1)) {
    const TensorId image = node.ToImage(x);
    node.SetOutput(node.FromImage(
        ResizeImage(node, image, nearest, target, rank == 3 ? -1 : 2, rank - 1), rank));
  } else if (rank == 4 && keeps(0) && keeps(3)) {
    node.SetOutput(ResizeImage(node, x, nearest, target, 1, 2));
  } else {
    if (!nearest && node.type(x) != DataType::kFloat32)
      throw Error("interpolating these axes is not supported for {}", Name(node.type(x)));
    node.SetOutput(ResizeEachAxis(node, x, nearest, target));
  }
}

}  // namespace

Translators ResizeTranslators() {
  return {{"Resize", TranslateResize, kTakesCodes}, {"Upsample", TranslateResize, kTakesCodes}};
}

}  // namespace octavo::onnx
