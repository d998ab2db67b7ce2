#include "data/images.h"

#include <algorithm>
#include <cmath>

#include "data/image_decoders.h"
#include "data/open_samples.h"
#include "support/error.h"

namespace octavo {
namespace {

// Reads a decoded image upright.
class Image {
 public:
  explicit Image(const DataFile& file) : stored_(DecodeImage(file)) {}

  int width() const { return stored_.orientation > 4 ? stored_.height : stored_.width; }
  int height() const { return stored_.orientation > 4 ? stored_.width : stored_.height; }

  // From 0 to 255. Channel -1 is the brightness.
  double At(int y, int x, int channel) const {
    const int orientation = stored_.orientation;
    if (orientation > 4) std::swap(x, y);
    if (orientation == 2 || orientation == 3 || orientation >= 7) x = stored_.width - 1 - x;
    if (orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7)
      y = stored_.height - 1 - y;
    const uint16_t* pixel = &stored_.rgba[4 * (int64_t{y} * stored_.width + x)];
    return (channel >= 0 ? pixel[channel]
                         : (299 * pixel[0] + 587 * pixel[1] + 114 * pixel[2]) / 1000.0) /
           257;
  }

 private:
  DecodedImage stored_;
};

struct InputLayout {
  explicit InputLayout(const TensorView& tensor) {
    std::span<const int32_t> axes(tensor.shape.begin(), tensor.shape.end());
    while (axes.size() > 3 && axes[0] == 1) axes = axes.subspan(1);
    const auto is_channels = [](int32_t extent) {
      return extent == 1 || extent == 3 || extent == 4;
    };
    channels_first = axes.size() == 3 && !is_channels(axes[2]);
    if (axes.size() == 3) channels = axes[channels_first ? 0 : 2];
    if (axes.size() < 2 || axes.size() > 3 || !is_channels(channels)) {
      throw Error("input '{}' has shape {}, which is not one image of 1, 3 or 4 channels",
                  tensor.name, ToString(tensor.shape));
    }
    height = axes[channels_first ? 1 : 0];
    width = axes[channels_first ? 2 : 1];
  }

  int height;
  int width;
  int channels = 1;
  bool channels_first;
};

struct Taps {
  int first;
  std::vector<double> weights;
};

// A triangle filter that widens when shrinking, over the middle `span` of `extent` pixels.
std::vector<Taps> Resample(int extent, double span, int outputs) {
  const double step = span / outputs;
  const double reach = std::max(step, 1.0);
  const double start = step == 1 ? std::floor((extent - span) / 2) : (extent - span) / 2;
  std::vector<Taps> all;
  for (int i = 0; i < outputs; ++i) {
    const double center = start + (i + 0.5) * step;
    Taps& taps =
        all.emplace_back(Taps{std::max(static_cast<int>(std::lround(center - reach)), 0), {}});
    double total = 0;
    for (int at = taps.first; at < std::min(static_cast<int>(std::lround(center + reach)), extent);
         ++at) {
      total += taps.weights.emplace_back(std::max(1 - std::abs(at + 0.5 - center) / reach, 0.0));
    }
    for (double& weight : taps.weights) weight /= total;
  }
  return all;
}

// The part of the image that the input covers, as height and width.
std::pair<double, double> CoveredSpan(const Image& image, const InputLayout& input,
                                      const Preprocessing& steps) {
  const double height = image.height();
  const double width = image.width();
  if (steps.resize == Preprocessing::Resize::kStretch)
    return {height * steps.crop, width * steps.crop};
  const double zoom = std::min(height / input.height, width / input.width);
  if (steps.resize == Preprocessing::Resize::kCover)
    return {input.height * zoom * steps.crop, input.width * zoom * steps.crop};
  if (zoom < 1)
    throw Error("the image is {} by {}, smaller than the input's {} by {}", width, height,
                input.width, input.height);
  return {input.height, input.width};
}

}  // namespace

Shape FitOpenAxes(const DataFile& file, TensorView tensor) {
  constexpr int32_t kUnknown = 1000;  // Which is no number of channels.
  for (int axis = 0; axis < tensor.shape.rank(); ++axis) {
    if (IsOpen(tensor, axis)) tensor.shape[axis] = kUnknown;
  }
  const InputLayout layout(tensor);
  const Image image(file);
  const bool has_channels = tensor.shape.rank() > 2 && !layout.channels_first;
  const int width = tensor.shape.rank() - (has_channels ? 2 : 1);
  if (IsOpen(tensor, width)) tensor.shape[width] = image.width();
  if (IsOpen(tensor, width - 1)) tensor.shape[width - 1] = image.height();
  return tensor.shape;
}

std::vector<double> LoadImage(const DataFile& file, const TensorView& tensor,
                              const Preprocessing& steps) {
  const InputLayout input(tensor);
  for (const std::vector<double>* list : {&steps.mean, &steps.deviation}) {
    if (list->size() != 1 && std::ssize(*list) != input.channels) {
      throw Error("--mean and --std take one value or the input's {}, not {}", input.channels,
                  list->size());
    }
  }
  const Image image(file);
  const auto [height, width] = CoveredSpan(image, input, steps);
  const std::vector<Taps> rows = Resample(image.height(), height, input.height);
  const std::vector<Taps> columns = Resample(image.width(), width, input.width);
  std::vector<double> values(tensor.elements());
  const int pixels = input.height * input.width;
  for (int c = 0; c < input.channels; ++c) {
    const int source = input.channels == 1 ? -1 : (steps.bgr && c < 3 ? 2 - c : c);
    for (int pixel = 0; pixel < pixels; ++pixel) {
      const Taps& ys = rows[pixel / input.width];
      const Taps& xs = columns[pixel % input.width];
      double sum = 0;
      for (int y = 0; y < std::ssize(ys.weights); ++y) {
        for (int x = 0; x < std::ssize(xs.weights); ++x)
          sum += ys.weights[y] * xs.weights[x] * image.At(ys.first + y, xs.first + x, source);
      }
      values[input.channels_first ? c * pixels + pixel : pixel * input.channels + c] =
          (sum * steps.scale - steps.mean[c % steps.mean.size()]) /
          steps.deviation[c % steps.deviation.size()];
    }
  }
  return values;
}

}  // namespace octavo
