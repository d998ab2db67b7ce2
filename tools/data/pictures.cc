#include "tools/data/pictures.h"

#include <stb/stb_image.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "quantizer/error.h"
#include "tools/data/picture_check.h"

namespace octavo {
namespace {

// The EXIF orientation, from 1 to 8, in a JPEG's APP1 segment or a PNG's eXIf chunk.
int Orientation(std::string_view file) {
  const bool png = file.starts_with("\x89PNG");
  const std::string_view marker = png ? std::string_view("eXIf") : std::string_view("Exif\0\0", 6);
  const size_t found = file.substr(0, 1 << 17).find(marker);
  if (found == std::string_view::npos || file.starts_with("BM")) return 1;
  const std::string_view tiff = file.substr(found + marker.size());
  if (!tiff.starts_with("II") && !tiff.starts_with("MM")) return 1;
  const auto read = [&](size_t at, size_t count) {
    size_t value = 0;
    for (size_t i = 0; i < count && at + count <= tiff.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(tiff[at + (tiff[0] == 'M' ? i : count - 1 - i)]);
    }
    return value;
  };
  const size_t directory = read(4, 4);
  for (size_t entry = 0; entry < read(directory, 2); ++entry) {
    const size_t at = directory + 2 + 12 * entry;
    if (read(at, 2) == 0x0112 && read(at + 8, 2) <= 8)
      return std::max(static_cast<int>(read(at + 8, 2)), 1);
  }
  return 1;
}

// Decoded as 16-bit RGBA, and read upright.
class Picture {
 public:
  explicit Picture(const DataFile& file) {
    if (file.size() > INT32_MAX) throw Error("the picture exceeds 2 GiB");
    const std::string bytes = file.ReadText(0, file.size());
    CheckPicture(bytes);
    int channels = 0;
    pixels_.reset(stbi_load_16_from_memory(reinterpret_cast<const stbi_uc*>(bytes.data()),
                                           static_cast<int>(bytes.size()), &width_, &height_,
                                           &channels, 4));
    if (!pixels_ || width_ < 1 || height_ < 1) throw Error("the picture is cut short or damaged");
    orientation_ = Orientation(bytes);
  }

  int width() const { return orientation_ > 4 ? height_ : width_; }
  int height() const { return orientation_ > 4 ? width_ : height_; }

  // From 0 to 255. Channel -1 is the brightness.
  double At(int y, int x, int channel) const {
    if (orientation_ > 4) std::swap(x, y);
    if (orientation_ == 2 || orientation_ == 3 || orientation_ >= 7) x = width_ - 1 - x;
    if (orientation_ == 3 || orientation_ == 4 || orientation_ == 6 || orientation_ == 7)
      y = height_ - 1 - y;
    const stbi_us* pixel = pixels_.get() + 4 * (int64_t{y} * width_ + x);
    return (channel >= 0 ? pixel[channel]
                         : (299 * pixel[0] + 587 * pixel[1] + 114 * pixel[2]) / 1000.0) /
           257;
  }

 private:
  std::unique_ptr<stbi_us, decltype(&stbi_image_free)> pixels_{nullptr, stbi_image_free};
  int width_ = 0;
  int height_ = 0;
  int orientation_ = 1;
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
      throw Error("input '{}' has shape {}, which is not one picture of 1, 3 or 4 channels",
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

// The part of the picture that the input covers, as height and width.
std::pair<double, double> CoveredSpan(const Picture& picture, const InputLayout& input,
                                      const Preprocessing& steps) {
  const double height = picture.height();
  const double width = picture.width();
  if (steps.resize == Preprocessing::Resize::kStretch)
    return {height * steps.crop, width * steps.crop};
  const double zoom = std::min(height / input.height, width / input.width);
  if (steps.resize == Preprocessing::Resize::kCover)
    return {input.height * zoom * steps.crop, input.width * zoom * steps.crop};
  if (zoom < 1)
    throw Error("the picture is {} by {}, smaller than the input's {} by {}", width, height,
                input.width, input.height);
  return {input.height, input.width};
}

}  // namespace

std::vector<double> LoadPicture(const DataFile& file, const TensorView& tensor,
                                const Preprocessing& steps) {
  const InputLayout input(tensor);
  for (const std::vector<double>* list : {&steps.mean, &steps.deviation}) {
    if (list->size() != 1 && std::ssize(*list) != input.channels) {
      throw Error("--mean and --std take one value or the input's {}, not {}", input.channels,
                  list->size());
    }
  }
  const Picture picture(file);
  const auto [height, width] = CoveredSpan(picture, input, steps);
  const std::vector<Taps> rows = Resample(picture.height(), height, input.height);
  const std::vector<Taps> columns = Resample(picture.width(), width, input.width);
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
          sum += ys.weights[y] * xs.weights[x] * picture.At(ys.first + y, xs.first + x, source);
      }
      values[input.channels_first ? c * pixels + pixel : pixel * input.channels + c] =
          (sum * steps.scale - steps.mean[c % steps.mean.size()]) /
          steps.deviation[c % steps.deviation.size()];
    }
  }
  return values;
}

}  // namespace octavo
