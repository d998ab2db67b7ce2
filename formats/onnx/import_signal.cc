// Fourier transforms, and the windows and filter banks that go with them. A transform is a product
// with a matrix of sines and cosines, so that recipes can quantize it. A signal's last axis holds
// its real part, and its imaginary part if it has one.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

constexpr int32_t kLongestTransform = 4096;  // Its matrix takes up to 256 MiB.

struct Transform {
  Transform(NodeReader& node, TensorId signal, int32_t points, bool one_sided)
      : length(points),
        bins(one_sided ? points / 2 + 1 : points),
        parts(node.rank(signal) < 2 ? 0 : node.dims(signal)[node.rank(signal) - 1].fixed()) {
    if (parts != 1 && (parts != 2 || one_sided))
      throw Error("a signal of {} parts is not supported{}", parts, one_sided ? " one-sided" : "");
    if (length < 1 || length > kLongestTransform)
      throw Error("a length of {} is not supported, only 1 to {}", length, kLongestTransform);
  }

  // [bins * 2, window's size * parts]. The sign is the exponent's.
  Floats Matrix(const std::vector<double>& window, int sign) const {
    std::vector<std::array<double, 2>> turns;  // Exact at each quarter, so that zeros are zero.
    for (int32_t i = 0; i < length; ++i) {
      const double angle = sign * 2 * std::numbers::pi * i / length;
      turns.push_back({std::cos(angle), std::sin(angle)});
      if (4 * i % length == 0) turns[i] = {std::round(turns[i][0]), std::round(turns[i][1])};
    }
    Floats matrix;
    for (int32_t row = 0; row < 2 * bins; ++row) {
      for (size_t i = 0; i < window.size(); ++i) {
        const auto [cosine, sine] = turns[row / 2 * i % length];
        matrix.push_back(static_cast<float>(window[i] * (row % 2 == 0 ? cosine : sine)));
        if (parts == 2)
          matrix.push_back(static_cast<float>(window[i] * (row % 2 == 0 ? -sine : cosine)));
      }
    }
    return matrix;
  }

  int32_t length;
  int32_t bins;
  int32_t parts;
};

void TranslateStft(NodeReader& node) {
  TensorId signal = node.Input(0);
  if (node.rank(signal) == 2) signal = node.Reshape(signal, WithAxis(node.dims(signal), 2));
  if (node.rank(signal) != 3)
    throw Error("a signal of rank {} is not supported", node.rank(signal));
  const int32_t step = node.Integer(node.Input(1), "frame step");
  const TensorId given = node.OptionalInput(2);
  const TensorId stated = node.OptionalInput(3);
  if (given == kNoTensor && stated == kNoTensor)
    throw Error("it has no window and no frame length");
  std::vector<double> window =
      given == kNoTensor ? std::vector<double>() : node.Numbers(given, "window");
  const int32_t length = stated == kNoTensor ? static_cast<int32_t>(window.size())
                                             : node.Integer(stated, "frame length");
  const Transform transform(node, signal, length, node.Int("onesided", 1) != 0);
  if (given == kNoTensor) window.assign(length, 1);
  if (std::ssize(window) != length)
    throw Error("its window has {} values, and its frames {}", window.size(), length);
  const TensorId filter =
      node.Constant({2 * transform.bins, 1, length, transform.parts}, transform.Matrix(window, -1));
  const TensorId frames =
      node.Add(ops::kConv, {node.Reshape(signal, WithAxis(node.dims(signal), 1)), filter},
               {{ops::kStrides, Ints{1, step}}});
  node.SetOutput(
      node.Reshape(frames, {node.dims(frames)[0], node.dims(frames)[2], transform.bins, 2}));
}

void TranslateDft(NodeReader& node) {
  TensorId signal = node.Input(0);
  const int rank = node.rank(signal);
  const TensorId given_axis = node.OptionalInput(2);
  const int axis =
      ResolveAxis(given_axis != kNoTensor ? node.Integer(given_axis, "axis")
                                          : node.Int("axis", node.opset() < 20 ? 1 : -2),
                  rank);
  if (axis == rank - 1) throw Error("a transform along the last axis is not supported");
  const bool inverse = node.Int("inverse", 0) != 0;
  const bool one_sided = node.Int("onesided", 0) != 0;
  // It gives the real signal whose spectrum has these first bins. Each other bin mirrors one of
  // them.
  const bool to_real = inverse && one_sided;
  const int32_t extent = node.dims(signal)[axis].fixed();
  int32_t length = to_real ? SaturateToInt32(2 * int64_t{extent - 1}) : extent;
  if (const TensorId stated = node.OptionalInput(1); stated != kNoTensor)
    length = node.Integer(stated, "length");
  const Transform transform(node, signal, length, one_sided && !inverse);
  // The rest is cut off, or zero.
  const int32_t used = std::min(extent, to_real ? length / 2 + 1 : length);
  signal = node.MoveAxis(node.Slice(signal, axis, 0, used), axis, -2);
  Dims dims = WithoutAxis(node.dims(signal), rank - 1);
  dims[rank - 2] = used * transform.parts;
  std::vector<double> window(used, inverse ? 1.0 / length : 1);
  for (int32_t bin = 1; to_real && bin < used && 2 * bin < length; ++bin) window[bin] *= 2;
  TensorId matrix = node.Constant({2 * transform.bins, used * transform.parts},
                                  transform.Matrix(window, inverse ? 1 : -1));
  if (to_real) matrix = node.Slice(matrix, Dims{0, INT32_MAX, 2, 0, INT32_MAX, 1});
  const TensorId rows = node.Add(ops::kFullyConnected, {node.Reshape(signal, dims), matrix},
                                 {{ops::kKeepDims, true}});
  dims[rank - 2] = transform.bins;
  node.SetOutput(
      node.MoveAxis(node.Reshape(rows, WithAxis(dims, rank - 1, to_real ? 1 : 2)), -2, axis));
}

void SetConstantOutput(NodeReader& node, const Shape& shape, const std::vector<double>& values) {
  const DataType type = ElementType::Of(node.Int("output_datatype", 1)).Computed();
  node.SetOutput(node.ConstantLike(node.Temporary(type), shape, values));
}

// a - b cos(angle) + c cos(2 angle), over one turn.
void TranslateWindow(NodeReader& node, double a, double b, double c) {
  const int32_t size = node.Integer(node.Input(0), "size");
  if (size < 1) throw Error("a size of {} is not supported", size);
  node.importer().budget().Require(sizeof(double) * size);
  const int32_t period = node.Int("periodic", 1) != 0 ? size : std::max(size - 1, 1);
  std::vector<double> values;
  for (int32_t i = 0; i < size; ++i) {
    const double angle = 2 * std::numbers::pi * i / period;
    values.push_back(a - b * std::cos(angle) + c * std::cos(2 * angle));
  }
  SetConstantOutput(node, {size}, values);
}

// Triangles whose corners are evenly spaced in mels, and then rounded down to whole bins.
void TranslateMelWeightMatrix(NodeReader& node) {
  const int32_t bands = node.Integer(node.Input(0), "number of bands");
  const int32_t length = node.Integer(node.Input(1), "length");
  const int32_t rate = node.Integer(node.Input(2), "sample rate");
  if (std::min({bands, length, rate}) < 1)
    throw Error("its bands, length and sample rate must be positive");
  const auto mels = [&](size_t index) {
    const std::vector<double> hertz = node.Numbers(node.Input(index), "edge");
    if (hertz.size() != 1 || !(hertz[0] >= 0 && hertz[0] <= rate / 2.0))
      throw Error("an edge must be one frequency, from 0 to half of the sample rate");
    return 2595 * std::log10(1 + hertz[0] / 700);
  };
  const double lowest = mels(3);
  const double step = (mels(4) - lowest) / (bands + 2.0);
  const int32_t bins = length / 2 + 1;
  const auto corner = [&](int64_t i) {
    const double hertz = 700 * (std::pow(10, (lowest + step * static_cast<double>(i)) / 2595) - 1);
    return std::floor((length + 1.0) * hertz / rate);
  };
  const uint64_t size = uint64_t{1} * bins * bands;
  node.importer().budget().Require(sizeof(double) * std::min<uint64_t>(size, INT64_MAX >> 3));
  std::vector<double> weights(size);
  for (int64_t band = 0; band < bands; ++band) {
    const std::array corners = {corner(band), corner(band + 1), corner(band + 2)};
    for (int32_t bin = 0; bin < bins; ++bin) {
      const double edge = corners[bin < corners[1] ? 0 : 2];
      const double height = edge == corners[1] ? 0 : (bin - edge) / (corners[1] - edge);
      weights[size_t{1} * bin * bands + band] = bin == corners[1] ? 1 : std::max(height, 0.0);
    }
  }
  SetConstantOutput(node, {bins, bands}, weights);
}

}  // namespace

Translators SignalTranslators() {
  return {
      {"BlackmanWindow", [](NodeReader& node) { TranslateWindow(node, 0.42, 0.5, 0.08); }},
      {"DFT", TranslateDft},
      {"HammingWindow", [](NodeReader& node) { TranslateWindow(node, 25.0 / 46, 21.0 / 46, 0); }},
      {"HannWindow", [](NodeReader& node) { TranslateWindow(node, 0.5, 0.5, 0); }},
      {"MelWeightMatrix", TranslateMelWeightMatrix},
      {"STFT", TranslateStft},
  };
}

}  // namespace octavo::onnx
