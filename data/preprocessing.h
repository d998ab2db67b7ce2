// How images and sounds become a model's input. A model records it, under kPreprocessingKey.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/model.h"

namespace octavo {

// An image is turned upright, resized, cropped at its centre, and then each value from 0 to 255
// becomes (value * scale - mean) / std. A sound is resampled.
struct Preprocessing {
  enum class Resize : uint8_t { kStretch, kCover, kNone };
  static constexpr char kSampleRate[] = "sample-rate";
  static constexpr char kFoundRate[] = "found-rate";  // Only recorded: it is no flag.

  // Takes the name of a flag, such as "resize", and its value as typed. Throws an Error.
  void Set(const std::string& key, std::string_view value);
  // Lines of KEY=VALUE, for what has been set.
  std::string ToText() const;
  static Preprocessing FromText(std::string_view text);
  // Takes what the model's source says of its input, unless a flag has said otherwise. Any of
  // scale, mean and std replaces all three. What it takes is not `given`, and so not recorded.
  void DefaultTo(const Model& model);
  bool changes_values() const {
    return normalizes_by_default || given.contains("scale") || given.contains("mean") ||
           given.contains("std");
  }

  Resize resize = Resize::kStretch;
  double crop = 1;  // The share of each side that is kept.
  double scale = 1;
  std::vector<double> mean = {0};  // One value, or one for each channel in the model's order.
  std::vector<double> deviation = {1};
  bool bgr = false;
  double sample_rate = 0;  // In Hz. With 0, each sound keeps its own.
  double found_rate = 0;   // That of the calibration sounds, if they were not resampled.
  bool normalizes_by_default = false;
  std::map<std::string, std::string> given = {};
};

}  // namespace octavo
