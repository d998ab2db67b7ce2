// MediaPipe's custom operators for layers, spelled out in Octavo's. Their options are not a
// FlexBuffer, but the 32-bit fields of one of TensorFlow Lite's C structs.

#include <array>
#include <cstring>
#include <limits>
#include <numeric>

#include "formats/tflite/translators.h"
#include "runtime/ops/all.h"

namespace octavo::tflite {
namespace {

template <size_t kCount>
std::array<int32_t, kCount> ReadFields(const OperatorReader& reader) {
  const std::vector<uint8_t> bytes = ToVector(reader.stored().custom_options());
  std::array<int32_t, kCount> fields{};
  if (bytes.size() < sizeof fields)
    throw Error("its options have {} bytes, expected {}", bytes.size(), sizeof fields);
  std::memcpy(fields.data(), bytes.data(), sizeof fields);
  return fields;
}

// The structs number them otherwise than the schema does.
bool IsSame(int32_t padding) {
  if (padding == 1 || padding == 2) return padding == 1;
  throw Error("padding {} is neither SAME nor VALID", padding);
}

struct PoolOptions {
  explicit PoolOptions(const OperatorReader& reader) {
    constexpr int32_t kLargest = 64;  // Each element of the window becomes a node.
    const auto [padding, stride_w, stride_h, width, height, fused] = ReadFields<6>(reader);
    same = IsSame(padding);
    strides = {stride_h, stride_w};
    window = {height, width};
    activation = static_cast<ActivationFunctionType>(std::clamp(fused, -1, INT8_MAX));
    if (std::min(width, height) < 1 || std::max(width, height) > kLargest)
      throw Error("its window is {} by {}, expected 1 to {} each way", height, width, kLargest);
    ThrowIfFailed(ops::CheckRank("input", reader.graph().View(reader.input(0)), 4));
  }

  bool same;
  Ints strides;
  Ints window;
  ActivationFunctionType activation;
};

// Under SAME the result is the input times the stride, as in TensorFlow and in the delegates.
// MediaPipe's plain kernel crops more where the stride does not divide the input, so that holds in
// a file whose shapes say so.
void TransposeConvBias(OperatorReader& reader) {
  const auto [padding, stride_w, stride_h] = ReadFields<3>(reader);
  const Ints strides = {stride_h, stride_w};
  const Dims input = reader.dims(reader.input(0));
  const Shape filter = reader.shape(reader.input(1));
  const Shape declared = reader.graph()[reader.output()].shape;
  if (input.rank() != 4 || filter.rank() != 4)
    throw Error("its input and filter must each have four axes");
  if (std::min(stride_w, stride_h) < 1)
    throw Error("its strides are {} and {}", stride_h, stride_w);
  Dims crops;
  for (const int axis : {1, 2}) {
    const int64_t stride = strides[axis - 1];
    const int64_t last = input[axis].value() - 1;
    const int64_t plain = std::max<int64_t>(filter[axis] - last % stride - 1, 0);
    const bool is_plain =
        declared.rank() == 4 && declared[axis] == last * stride + filter[axis] - plain;
    const int64_t crop = !IsSame(padding) ? 0 : (is_plain ? plain : filter[axis] - stride);
    const int64_t before = std::max<int64_t>(crop, 0) / 2;
    crops.insert(crops.end(), {before, crop - before});
  }
  reader.Finish(ops::kTransposeConv, {reader.input(0), reader.input(1), reader.input(2)},
                {{ops::kStrides, strides}, {ops::kPadding, crops}});
}

// The second result is where in its window the first maximum lies, row by row, plus 0.1.
void MaxPoolWithArgmax(OperatorReader& reader) {
  const PoolOptions options(reader);
  TensorId image = reader.input(0);
  const Dims pooled = reader.dims(
      reader.Add(ops::kMaxPool, {image},
                 WithActivation(options.activation, {{ops::kStrides, options.strides},
                                                     {ops::kWindowSize, options.window},
                                                     {ops::kSamePadding, options.same}}),
                 reader.output(0)));
  Dims amounts(8);
  Dims spans(3);  // From the first window's corner to just past the last one's.
  for (const int axis : {1, 2}) {
    spans[axis] = (pooled[axis] - 1) * options.strides[axis - 1] + 1;
    const Dim excess =
        Max(spans[axis] + options.window[axis - 1] - 1 - reader.dims(image)[axis], 0);
    amounts[2 * axis] = FloorDivide(excess, 2);
    amounts[2 * axis + 1] = excess - amounts[2 * axis];
  }
  if (amounts != Dims(8)) {
    image =
        reader.Add(ops::kPad, {image, reader.Scalar(image, std::numeric_limits<float>::lowest())},
                   {{ops::kAmounts, amounts}});
  }
  std::vector<TensorId> taps;
  for (int32_t row = 0; row < options.window[0]; ++row) {
    for (int32_t column = 0; column < options.window[1]; ++column) {
      reader.importer().source.budget.CountNode();
      const TensorId tap =
          reader.Slice(image, {0, INT32_MAX, 1, row, spans[1] + row, options.strides[0], column,
                               spans[2] + column, options.strides[1], 0, INT32_MAX, 1});
      taps.push_back(reader.Reshape(tap, WithAxis(pooled, 4)));
    }
  }
  const TensorId best = reader.Add(ops::kArgMax, {reader.Concat(taps, 4)}, {{ops::kAxis, 4}},
                                   reader.Temporary(DataType::kInt32));
  const TensorId position = reader.Cast(best, DataType::kFloat32);
  reader.Add(ops::kAdd, {position, reader.Scalar(position, 0.1)}, {}, reader.output(1));
}

// Each value goes to that place in a window of zeros.
void MaxUnpool(OperatorReader& reader) {
  const PoolOptions options(reader);
  if (options.strides != options.window) throw Error("its strides must equal its window");
  const Dims image = reader.dims(reader.input(0));
  const int32_t height = options.window[0];
  const int32_t width = options.window[1];
  const Dims spread = {image[0] * image[1], 1, image[2], 1, image[3]};
  Ints places(height * width);
  std::iota(places.begin(), places.end(), 0);
  const TensorId place = reader.Cast(reader.Reshape(reader.input(1), spread), DataType::kInt32);
  const TensorId chosen =
      reader.Compare(ops::kEqual, place,
                     reader.Constant(DataType::kInt32, {height, 1, width, 1}, MakeData(places)));
  const TensorId values = reader.Reshape(reader.input(0), spread);
  const TensorId windows = reader.Select(chosen, values, reader.Scalar(values, 0));
  reader.Reshape(windows, {image[0], image[1] * height, image[2] * width, image[3]},
                 reader.output());
}

}  // namespace

std::vector<CustomTranslator> MediaPipeLayerTranslators() {
  return {{"Convolution2DTransposeBias", TransposeConvBias},
          {"MaxPoolingWithArgmax2D", MaxPoolWithArgmax},
          {"MaxUnpooling2D", MaxUnpool}};
}

}  // namespace octavo::tflite
