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

Mapping ReadMapping(NodeReader& node) {
  return static_cast<Mapping>(node.Choice(
      "coordinate_transformation_mode",
      {"half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn"}));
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
    if (mapping == Mapping::kPyTorch && to[i].value() == 1 && (from[i].value() > 1 || to[i] == 1) &&
        from[i] != 1) {
      throw Error("pytorch_half_pixel to an extent of 1 is not supported");
    }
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

// A cubic or antialiasing resize, as a product with a matrix along each axis. Nodes compute the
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
      throw Error("cubic and antialiasing modes are not supported for {}", Name(node_.type(x)));
    for (int axis = node_.rank(x); axis-- > 0;) {
      const Dim from = node_.dims(x)[axis];
      if (target_.zoom[axis] == 1 && target_.shape[axis] == from) continue;
      CheckCorners(mapping_, IsWhole(from, target_, axis));
      const Dim reach = Reach(from, axis);
      Dims amounts(2 * node_.rank(x));
      amounts.end()[-2] = amounts.end()[-1] = reach;
      const TensorId padded =
          node_.Add(ops::kPad, {node_.MoveAxis(x, axis, -1)},
                    {{ops::kAmounts, amounts}, {ops::kPadMode, ops::PadMode::kEdge}});
      x = node_.MoveAxis(Multiply(node_, padded, Matrix(from, axis, reach)), -1, axis);
      node_.importer().Charge();
    }
    return x;
  }

 private:
  TensorId Number(const Dim& value) { return node_.Extents(DataType::kFloat32, {}, {value}); }
  TensorId Integer(const Dim& value) { return node_.Extents(DataType::kInt32, {}, {value}); }
  TensorId Real(TensorId x) { return node_.Cast(x, DataType::kFloat32); }
  TensorId Plus(TensorId x, float value) { return WithScalar(node_, ops::kAdd, x, value); }
  TensorId Times(TensorId a, TensorId b) { return node_.Add(ops::kMul, {a, b}); }
  TensorId Clip(TensorId x, float low, float high) {
    return node_.Add(ops::kClip, {x}, {{ops::kClamp, Floats{low, high}}});
  }

  // How many pixels on each side take part. Antialiasing stretches the kernel when it shrinks.
  Dim Reach(const Dim& from, int axis) const {
    const int32_t radius = cubic_ ? 2 : 1;
    if (!antialias_) return radius;
    if (target_.by_sizes) return Max(CeilDivide(from * radius, target_.shape[axis]), radius);
    return SaturatingCast<int32_t>(
        std::ceil(static_cast<float>(radius) / std::min(target_.zoom[axis], 1.0F)));
  }

  // Where each output lies in the input.
  TensorId Centres(const Dim& from, const Dim& to, TensorId zoom) {
    const TensorId outputs = Positions(node_, DataType::kFloat32, to);
    if (mapping_ == Mapping::kAsymmetric) return node_.Add(ops::kDiv, {outputs, zoom});
    if (mapping_ == Mapping::kAlignCorners)
      return node_.Add(ops::kDiv, {Times(outputs, Number(from - 1)), Number(Max(to - 1, 1))});
    const TensorId centres = Plus(node_.Add(ops::kDiv, {Plus(outputs, 0.5F), zoom}), -0.5F);
    return mapping_ == Mapping::kPyTorch ? Times(centres, Number(Less(1, to))) : centres;
  }

  // A triangle, or Keys's cubic. Each piece of that is 0 at the ends that it is clipped to.
  TensorId Kernel(TensorId distance) {
    const TensorId near = Clip(distance, 0, 1);
    if (!cubic_) return Plus(Scaled(node_, near, -1), 1);
    const TensorId line = Plus(Scaled(node_, near, slope_ + 2), -slope_ - 3);
    const TensorId inner = Plus(Times(line, node_.Add(ops::kSquare, {near})), 1);
    const TensorId far = Clip(distance, 1, 2);
    const TensorId square = node_.Add(ops::kSquare, {Plus(far, -2)});
    return node_.Add(ops::kAdd, {inner, Scaled(node_, Times(square, Plus(far, -1)), slope_)});
  }

  // [inputs, outputs], for an input that is padded by `reach` at both ends.
  TensorId Matrix(const Dim& from, int axis, const Dim& reach) {
    const Dim& to = target_.shape[axis];
    constexpr uint64_t kMostSteps = 32;  // Each leaves a constant of the band's size.
    const int64_t band = std::min<int64_t>((reach * 2 * to).value(), INT32_MAX);
    node_.importer().budget().Require(kMostSteps * sizeof(float) * band);
    const TensorId zoom = target_.by_sizes ? node_.Add(ops::kDiv, {Number(to), Number(from)})
                                           : node_.Constant({}, {target_.zoom[axis]});
    // No centre is below -1, so a cast finds the first pixel after each. Indices are integers from
    // there on, which quantizing cannot move.
    const TensorId shifted = Plus(Centres(from, to, zoom), 1);
    const TensorId next = node_.Cast(shifted, DataType::kInt32);
    const TensorId fraction = node_.Add(ops::kSub, {shifted, Real(next)});
    // Only the band is computed: [taps, outputs].
    const TensorId taps =
        node_.Reshape(Positions(node_, DataType::kInt32, reach * 2), {reach * 2, 1});
    const TensorId rows = node_.Add(ops::kAdd, {taps, next});
    const TensorId offsets = Real(node_.Add(ops::kSub, {taps, Integer(reach - 1)}));
    TensorId distances = node_.Add(ops::kAbs, {node_.Add(ops::kSub, {offsets, fraction})});
    if (antialias_) distances = Times(distances, Clip(zoom, 0, 1));
    TensorId weights = Kernel(distances);
    if (excludes_outside_) {
      const TensorId inside =
          node_.Add(ops::kMinimum, {Compare(node_, ops::kLessEqual, Integer(reach), rows),
                                    Compare(node_, ops::kLess, rows, Integer(reach + from))});
      weights = Select(node_, inside, weights, Number(0));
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

void TranslateResize(NodeReader& node) {
  enum class Mode : uint8_t { kNearest, kLinear, kCubic };
  const bool early = node.opset() < 11;
  const auto mode = static_cast<Mode>(node.Choice("mode", {"nearest", "linear", "cubic"}));
  const bool nearest = mode == Mode::kNearest;
  if (nearest) node.Require("antialias", 0);
  const bool antialias = node.Int("antialias", 0) != 0;
  node.Choice("keep_aspect_ratio_policy", {"stretch"});
  // This and the region matter only to cropping.
  node.Ignore("extrapolation_value");
  node.OptionalInput(1);
  const TensorId x = node.Input(0);
  const Dims input = node.dims(x);
  const int rank = input.rank();
  const Target target = ReadTarget(node, input, early);
  if (mode == Mode::kCubic || antialias) {
    if (early) throw Error("cubic and antialiasing modes are not supported before opset 11");
    node.Ignore("nearest_mode");
    return node.SetOutput(Filter(node, mode == Mode::kCubic, antialias, target).Apply(x));
  }
  // These matter only to a Filter.
  node.Ignore("cubic_coeff_a");
  node.Ignore("exclude_outside");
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
