// MediaPipe's custom operators that warp images and landmarks, spelled out in Octavo's.
//
// A transform is a 4x4 matrix that takes (x, y, 0, 1) in a crop to the image. Only its first two
// rows are read.

#include <cmath>

#include "formats/tflite/custom_options.h"
#include "formats/tflite/translators.h"
#include "graph/edit/sampling.h"
#include "runtime/ops/all.h"

namespace octavo::tflite {
namespace {

using enum DataType;

// Blends an image's pixels at `points`, which are [batch, count, 2] as x and y. Gives
// [batch, count, channels]. What lies outside the image counts as zero.
TensorId SampleBilinear(Builder& builder, TensorId image, TensorId points) {
  const Dims shape = WithoutAxis(builder.dims(points), 2);
  const auto along = [&](int axis) {
    const Value position = Value(builder, points).At(2, 2 - axis).Reshape(shape);
    return Bound(TapsAround(position, Interpolation::kLinear), builder.dims(image)[axis],
                 Outside::kZeros);
  };
  return Blend({builder, image}, PositionsAlong(builder, kInt32, shape, 0), {along(1), along(2)});
}

TensorId ImageOf(const OperatorReader& reader) {
  ThrowIfFailed(ops::CheckRank("image", reader.graph().View(reader.input(0)), 4));
  return reader.input(0);
}

// Points are [1, count, 2], and so is the result.
TensorId Transform(Builder& builder, TensorId points, TensorId matrix) {
  const TensorId rows = builder.Reshape(matrix, {4, 4});
  const auto term = [&](int column) {
    return builder.Reshape(builder.Slice(rows, {0, 2, 1, column, column + 1, 1}), {2});
  };
  const TensorId from_x = builder.Add(ops::kMul, {builder.Slice(points, 2, 0, 1), term(0)});
  const TensorId from_y = builder.Add(ops::kMul, {builder.Slice(points, 2, 1, 2), term(1)});
  return builder.Add(ops::kAdd, {builder.Add(ops::kAdd, {from_x, from_y}), term(3)});
}

// The second input holds the x and y to sample at, for each pixel of the result.
void Resample(OperatorReader& reader) {
  const Dims image = reader.dims(ImageOf(reader));
  const TensorId points = reader.Reshape(reader.input(1), {image[0], image[1] * image[2], 2});
  reader.Reshape(SampleBilinear(reader, reader.input(0), points), image, reader.output());
}

// The transform applies to the centres of pixels. A sample beyond the outermost centres is zero.
void TransformTensor(OperatorReader& reader) {
  constexpr int32_t kLargest = 4096;
  const CustomOptions options(reader);
  const int32_t height = options.InRange("output_height", 1, kLargest);
  const int32_t width = options.InRange("output_width", 1, kLargest);
  const Shape image = reader.shape(ImageOf(reader));
  reader.importer().source.budget.Require(sizeof(float) * 2 * height * width);
  Floats centres;
  for (int32_t y = 0; y < height; ++y) {
    for (int32_t x = 0; x < width; ++x)
      centres.insert(centres.end(), {static_cast<float>(x) + 0.5F, static_cast<float>(y) + 0.5F});
  }
  const TensorId moved =
      Transform(reader, reader.Constant({1, height * width, 2}, centres), reader.input(1));
  const TensorId points = Value(reader, moved) - 0.5;
  const TensorId last =
      reader.Constant({2}, {static_cast<float>(image[2] - 1), static_cast<float>(image[1] - 1)});
  const TensorId margins =
      reader.Add(ops::kMinimum, {points, reader.Add(ops::kSub, {last, points})});
  const TensorId margin =
      reader.Add(ops::kReduceMin, {margins}, {{ops::kAxes, Ints{2}}, {ops::kKeepDims, true}});
  const TensorId zero = reader.Scalar(margin, 0);
  const TensorId inside = reader.Compare(ops::kLessEqual, zero, margin);
  const TensorId samples = SampleBilinear(reader, reader.input(0), points);
  reader.Reshape(reader.Select(inside, samples, zero), {1, height, width, image[3]},
                 reader.output());
}

Shape LandmarksOf(const OperatorReader& reader) {
  const Shape shape = reader.shape(reader.input(0));
  if (shape.rank() == 3 && shape[0] == 1 && (shape[2] == 2 || shape[2] == 3)) return shape;
  throw Error("its landmarks have shape {}, expected [1, count, 2 or 3]", ToString(shape));
}

// A third coordinate stays as it is.
void TransformLandmarks(OperatorReader& reader) {
  const int32_t coordinates = LandmarksOf(reader)[2];
  reader.Concat({Transform(reader, reader.input(0), reader.input(1)),
                 reader.Slice(reader.input(0), 2, 2, coordinates)},
                2, reader.output());
}

// The transform of a crop around some landmarks. It is turned so that the line between two of them
// has a given angle in it.
void LandmarksToTransform(OperatorReader& reader) {
  const CustomOptions options(reader);
  const Shape shape = LandmarksOf(reader);
  const TensorId all = reader.Reshape(reader.Slice(reader.input(0), 2, 0, 2), {shape[1], 2});
  const auto pick = [&](const Ints& indices) {
    const Shape count = {static_cast<int32_t>(indices.size())};
    return reader.Add(ops::kGather, {all, reader.Constant(kInt32, count, MakeData(indices))},
                      {{ops::kAxis, 0}});
  };
  const auto reduce = [&](const octavo::Operator& op, TensorId id, int32_t axis) {
    return reader.Add(op, {id}, {{ops::kAxes, Ints{axis}}, {ops::kKeepDims, true}});
  };
  const auto times = [&](TensorId id, float x, float y) {
    return reader.Add(ops::kMul, {id, reader.Constant({2}, {x, y})});
  };

  // A line of no length points along x.
  const TensorId line = reader.Add(
      ops::kAdd,
      {reader.Add(ops::kSub, {pick({options.InRange("right_rotation_idx", 0, shape[1] - 1)}),
                              pick({options.InRange("left_rotation_idx", 0, shape[1] - 1)})}),
       reader.Constant({2}, {1e-18F, 0})});
  const TensorId length =
      reader.Add(ops::kSqrt, {reduce(ops::kSum, reader.Add(ops::kSquare, {line}), 1)});
  const float cosine = std::cos(options["target_rotation_radians"].AsFloat());
  const float sine = std::sin(options["target_rotation_radians"].AsFloat());
  const TensorId turn =
      reader.Constant({2, 4}, {cosine, -sine, sine, cosine, sine, cosine, -cosine, sine});
  // Its rows are the crop's x and y axes, as unit vectors in the image.
  const TensorId axes = reader.Reshape(
      reader.Add(ops::kMatMul, {reader.Add(ops::kDiv, {line, length}), turn}), {2, 2});

  const TensorId turned =
      reader.Add(ops::kMatMul, {pick(options.ListInRange("subset_idxs", 0, shape[1] - 1)), axes},
                 {{ops::kTransposed, Ints{0, 1}}});
  const TensorId low = reduce(ops::kReduceMin, turned, 0);
  const TensorId size = reader.Add(ops::kSub, {reduce(ops::kReduceMax, turned, 0), low});
  const float scale_x = options["scale_x"].AsFloat();
  const float scale_y = options["scale_y"].AsFloat();
  const TensorId corner =
      reader.Add(ops::kAdd, {low, times(size, (1 - scale_x) / 2, (1 - scale_y) / 2)});
  const TensorId pixel =
      times(size, scale_x / static_cast<float>(options.InRange("output_width", 1, INT32_MAX)),
            scale_y / static_cast<float>(options.InRange("output_height", 1, INT32_MAX)));

  const TensorId columns =
      reader.Concat({reader.Add(ops::kMul, {axes, reader.Reshape(pixel, {2, 1})}),
                     reader.Constant({1, 2}, {0, 0}), reader.Add(ops::kMatMul, {corner, axes})},
                    0);
  const TensorId matrix = reader.Concat(
      {reader.Transpose(columns, {1, 0}), reader.Constant({2, 4}, {0, 0, 1, 0, 0, 0, 0, 1})}, 0);
  reader.Reshape(matrix, {1, 4, 4}, reader.output());
}

}  // namespace

std::vector<CustomTranslator> WarpTranslators() {
  return {{"Landmarks2TransformMatrix", LandmarksToTransform, 2},
          {"Resampler", Resample},
          {"TransformLandmarks", TransformLandmarks, 2},
          {"TransformTensorBilinear", TransformTensor, 2}};
}

}  // namespace octavo::tflite
