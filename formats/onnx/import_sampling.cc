// Operators that read an image at computed positions.

#include <optional>

#include "formats/onnx/translators.h"
#include "graph/edit/sampling.h"

namespace octavo::onnx {
namespace {

constexpr DataType kIndex = DataType::kInt32;
constexpr DataType kReal = DataType::kFloat32;

Value ReadPixels(NodeReader& node) {
  const TensorId x = node.Input(0);
  SpatialAxes(node, x);
  if (node.type(x) != kReal) throw Error("an input of {} is not supported", Name(node.type(x)));
  return {node, node.ChannelsLast(x)};
}

void ExpectShape(const NodeReader& node, const char* role, TensorId id, const Dims& shape) {
  if (node.dims(id).values() == shape.values()) return;
  throw Error("its {} has shape {}, expected {}", role, ToString(node.dims(id), node.graph().axes),
              ToString(shape, node.graph().axes));
}

void TranslateGridSample(NodeReader& node) {
  const Value pixels = ReadPixels(node);
  const Value grid(node, node.Input(1));
  const int axes = node.rank(pixels) - 2;
  ThrowIfFailed(ops::CheckRank("grid", node.graph().View(grid), axes + 2));
  Dims points = WithoutAxis(grid.dims(), -1);
  points[0] = pixels.dims()[0];
  ExpectShape(node, "grid", grid, WithAxis(points, -1, axes));
  // Opset 20 gave the modes new names.
  const size_t mode = node.Choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const auto interpolation = static_cast<Interpolation>(mode < 3 ? mode : 2 * (mode - 3));
  const auto outside =
      static_cast<Outside>(node.Choice("padding_mode", {"zeros", "border", "reflection"}));
  const bool corners = node.Int("align_corners", 0) != 0;
  std::vector<Neighbours> neighbours;
  for (int axis = 0; axis < axes; ++axis) {
    const Dim extent = pixels.dims()[1 + axis];
    // The grid runs from -1 to 1, and has the last axis first.
    const Value twice = grid.At(-1, axes - 1 - axis).Reshape(points) + 1;
    const Value position = (corners ? twice * (extent - 1) : twice * extent - 1) * 0.5;
    neighbours.push_back(Bound(TapsAround(position, interpolation), extent, outside, corners));
  }
  const Value images = PositionsAlong(node, kIndex, points, 0);
  node.SetOutput(node.ChannelsFirst(Blend(pixels, images, neighbours)));
}

void TranslateAffineGrid(NodeReader& node) {
  const Value matrices(node, node.Input(0));
  const Dims size = node.Values(node.Input(1), "size");
  if (size.rank() != 4 && size.rank() != 5)
    throw Error("its size has {} values, expected 4 or 5", size.rank());
  const int axes = size.rank() - 2;
  ExpectShape(node, "matrix", matrices, {size[0], axes, axes + 1});
  const bool corners = node.Int("align_corners", 0) != 0;
  const Dims shape = WithAxis(WithoutAxis(size, 1), -1, axes);
  const auto column = [&](int32_t index) {
    Dims own(shape.size(), 1);
    own.front() = matrices.dims()[0];
    own.back() = axes;
    return matrices.At(2, index).Reshape(own);
  };
  Value grid = column(axes);
  for (int axis = 1; axis <= axes; ++axis) {
    const Dim& extent = shape[axis];
    const Value steps = PositionsAlong(node, kReal, shape, axis) * 2 - (extent - 1);
    const Value coordinates = steps / (corners ? Max(extent - 1, 1) : extent);
    grid = grid + coordinates * column(axes - axis);
  }
  node.SetOutput(grid);
}

// RoiAlign along one axis. Each box is cut into bins, and each bin is sampled at even steps.
struct Bins {
  Value start;  // [boxes, 1]
  Value size;   // Of one bin.
  int32_t count;
  Dim extent;  // Of the image.

  // A sample up to a pixel outside the image takes the edge's value. One further out is zero.
  Value Reaches(const Value& position) const { return position.Within(-1, extent); }
  Value Clamped(const Value& position) const { return position.AtLeast(0).AtMost(extent - 1); }
};

Bins ReadBins(NodeReader& node, const Value& pixels, const Value& boxes, int axis) {
  const char* name = "coordinate_transformation_mode";
  const bool centred = node.Has(name) ? node.Choice(name, {"half_pixel", "output_half_pixel"}) == 0
                                      : node.opset() >= 16;
  const int32_t count = node.Int(axis == 1 ? "output_height" : "output_width", 1);
  if (count < 1) throw Error("an output extent of {} is not supported", count);
  const int32_t first = 2 - axis;  // A box is x, y, x, y.
  const Value start = boxes.At(1, first);
  const Value size = boxes.At(1, first + 2) - start;
  return {centred ? start - 0.5 : start, (centred ? size : size.AtLeast(1)) / count, count,
          pixels.dims()[axis]};
}

// For a number of samples that follows each box's size: the weight of every pixel in every bin, as
// [boxes, bins, extent].
Value AdaptiveWeights(NodeReader& node, const Bins& bins) {
  // Two or more samples are over half a pixel apart, so no more than this many can touch a pixel.
  constexpr int32_t kMostNearby = 6;
  const Dims shape = {bins.start.dims()[0], bins.count, bins.extent, kMostNearby};
  const Value size = bins.size.Along(0, 4);
  const Value samples = size.Apply(ops::kCeil);
  const Value step = size / samples.AtLeast(1);
  const Value offset = PositionsAlong(node, kReal, shape, 1) * size;
  const Value start = offset + bins.start.Along(0, 4);
  const Value pixel = PositionsAlong(node, kReal, shape, 2);
  const Value distance = pixel - 1 - start;
  const Value first = (distance / step.AtLeast(0.5) - 0.5).Apply(ops::kFloor).AtLeast(0);
  const Value sample = first + PositionsAlong(node, kReal, shape, 3);
  const Value position = (sample + 0.5) * step + start;
  const Value taken = sample.Below(samples);
  const Value counts = taken.AtMost(bins.Reaches(position));
  const Value shares = (1 - (bins.Clamped(position) - pixel).Apply(ops::kAbs)).AtLeast(0);
  const Value sums = shares.Like(Reduce(node, ops::kSum, shares.Where(counts, 0), {3}));
  return (sums / samples.AtLeast(1)).Reshape(WithoutAxis(shape, 3));
}

// The mean of bilinear samples is a matrix product along each axis.
TensorId AlignAdaptively(NodeReader& node, const Value& pixels, const Value& images,
                         const Bins& rows, const Bins& columns) {
  const Dims from = pixels.dims();
  const Dim boxes = images.dims()[0];
  const Dims shape = {boxes, rows.count, from[0], from[1]};
  const Value is_own =
      PositionsAlong(node, kIndex, shape, 2).Compare(ops::kEqual, images.Along(0, 4));
  const Value down =
      AdaptiveWeights(node, rows).Reshape({boxes, rows.count, 1, from[1]}).Where(is_own, 0);
  const Value lines = pixels.Reshape({from[0] * from[1], from[2] * from[3]});
  const Value strips = down.Reshape({boxes, rows.count, from[0] * from[1]})
                           .Apply(ops::kMatMul, lines)
                           .Reshape({boxes, rows.count, from[2], from[3]});
  return AdaptiveWeights(node, columns)
      .Reshape({boxes, 1, columns.count, from[2]})
      .Apply(ops::kMatMul, strips);
}

void TranslateRoiAlign(NodeReader& node) {
  const Value pixels = ReadPixels(node);
  ThrowIfFailed(ops::CheckRank("input", node.graph().View(pixels), 4));
  const Value images = Value(node, node.Input(2)).Cast(kIndex);
  ThrowIfFailed(ops::CheckRank("third input", node.graph().View(images), 1));
  const Dim count = images.dims()[0];
  ExpectShape(node, "list of boxes", node.Input(1), {count, 4});
  const Value boxes = Value(node, node.Input(1)) * node.Real("spatial_scale", 1);
  const Bins bins[] = {ReadBins(node, pixels, boxes, 1), ReadBins(node, pixels, boxes, 2)};
  const bool largest = node.Choice("mode", {"avg", "max"}) == 1;
  const int32_t samples = node.Int("sampling_ratio", 0);
  if (samples < 1) {
    if (largest) throw Error("mode 'max' is not supported without a sampling_ratio");
    return node.SetOutput(
        node.ChannelsFirst(AlignAdaptively(node, pixels, images, bins[0], bins[1])));
  }
  std::vector<Neighbours> neighbours;
  for (const Bins& own : bins) {
    const Value steps(node, Positions(node, kReal, Dim(own.count) * samples));
    const Value position = ((steps + 0.5) / samples * own.size + own.start)
                               .Reshape(neighbours.empty() ? Dims{count, own.count, samples, 1, 1}
                                                           : Dims{count, 1, 1, own.count, samples});
    std::vector<Tap> taps = TapsAround(own.Clamped(position), Interpolation::kLinear);
    const Value reaches = own.Reaches(position);
    for (Tap& tap : taps) tap.weight = tap.weight.Where(reaches, 0);
    neighbours.push_back(Bound(std::move(taps), own.extent, Outside::kBorder));
  }
  // ONNX's maximum is that of the four weighted pixels, and not that of their sums.
  const Value values =
      Blend(pixels, images.Along(0, 5), neighbours, largest ? ops::kMaximum : ops::kAdd);
  node.SetOutput(node.ChannelsFirst(
      Reduce(node, largest ? ops::kReduceMax : ops::kMean, values, {2, 4}, /*keep=*/false)));
}

// What each tap reads is sampled first, and a convolution of one pixel then weighs those.
void TranslateDeformConv(NodeReader& node) {
  const TensorId x = node.Input(0);
  const TensorId filter = node.Input(1);
  for (const TensorId id : {x, filter}) {
    if (node.rank(id) != 4) throw Error("rank {} is not supported, only 4", node.rank(id));
  }
  const Shape stored = node.shape(filter);
  const Ints taps = {stored[2], stored[3]};
  if (node.Has("kernel_shape") && node.IntList("kernel_shape") != taps)
    throw Error("a filter of shape {} does not fit 'kernel_shape'", ToString(stored));
  const Window window(node, taps);
  const Dims from = node.dims(x);
  const int32_t groups = node.Int("offset_group", 1);
  if (groups < 1 || from[1].fixed() % groups != 0)
    throw Error("{} channels cannot form {} groups", from[1].fixed(), groups);
  // Each group of channels is an image of its own.
  const Dims points = {from[0] * groups, taps[0], taps[1], window.slides[0].Count(from[2]),
                       window.slides[1].Count(from[3])};
  const Dim fields = Dim(groups) * taps[0] * taps[1];
  ExpectShape(node, "offset", node.Input(2), {from[0], fields * 2, points[3], points[4]});
  const Value offsets = Value(node, node.Input(2)).Reshape(WithAxis(points, 3, 2));
  std::vector<Neighbours> neighbours;
  for (int axis = 0; axis < 2; ++axis) {
    const Slide& slide = window.slides[axis];
    const Value first = PositionsAlong(node, kReal, points, 3 + axis) * slide.stride - slide.before;
    const Value usual = first + PositionsAlong(node, kReal, points, 1 + axis) * slide.dilation;
    const Value position = usual + offsets.At(3, axis).Reshape(points);
    neighbours.push_back(
        Bound(TapsAround(position, Interpolation::kLinear), from[2 + axis], Outside::kZeros));
  }
  const Value pixels(node, node.ChannelsLast(node.Reshape(x, {points[0], -1, from[2], from[3]})));
  Value values = Blend(pixels, PositionsAlong(node, kIndex, points, 0), neighbours);
  if (const TensorId mask = node.OptionalInput(4); mask != kNoTensor) {
    ExpectShape(node, "mask", mask, {from[0], fields, points[3], points[4]});
    values = values * node.Reshape(mask, WithAxis(points, -1));
  }
  const TensorId columns = node.Reshape(
      node.ChannelsFirst(values), {from[0], from[1] * taps[0] * taps[1], points[3], points[4]});
  node.SetOutput(Convolve(node, columns, node.Reshape(filter, {stored[0], -1, 1, 1}),
                          node.OptionalInput(3), Window(2), node.Int("group", 1)));
}

}  // namespace

Translators SamplingTranslators() {
  return {{"AffineGrid", TranslateAffineGrid},
          {"DeformConv", TranslateDeformConv},
          {"GridSample", TranslateGridSample},
          {"RoiAlign", TranslateRoiAlign},
          {"com.microsoft.GridSample", TranslateGridSample}};
}

}  // namespace octavo::onnx
