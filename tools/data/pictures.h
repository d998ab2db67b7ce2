// PNG, JPEG and BMP files, fitted to a model's input.

#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/tensor.h"
#include "tools/data/data_file.h"

namespace octavo {

// The metadata key under which a model records its Preprocessing.
inline constexpr char kPreprocessingKey[] = "octavo.preprocessing";

// A picture is turned upright, resized, cropped at its centre, and then each value from 0 to 255
// becomes (value * scale - mean) / std.
struct Preprocessing {
  enum class Resize : uint8_t { kStretch, kCover, kNone };

  // Takes one of "resize", "crop", "scale", "mean", "std" and "channels", as typed. Throws an
  // Error.
  void Set(const std::string& key, std::string_view value);
  // Lines of KEY=VALUE, for what has been set.
  std::string ToText() const;
  static Preprocessing FromText(std::string_view text);
  bool changes_values() const {
    return given.contains("scale") || given.contains("mean") || given.contains("std");
  }

  Resize resize = Resize::kStretch;
  double crop = 1;  // The share of each side that is kept.
  double scale = 1;
  std::vector<double> mean = {0};  // One value, or one for each channel in the model's order.
  std::vector<double> deviation = {1};
  bool bgr = false;
  std::map<std::string, std::string> given = {};
};

// The input's values, in its own layout. Throws an Error.
std::vector<double> LoadPicture(const DataFile& file, const TensorView& tensor,
                                const Preprocessing& steps);

}  // namespace octavo
