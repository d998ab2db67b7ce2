// How far one stream of values lies from another.

#pragma once

#include <cstddef>
#include <span>

namespace octavo {

class Deviation {
 public:
  // Stands for an infinite ratio either way, so that every figure is a number.
  static constexpr double kLimitDb = 200;

  void Add(std::span<const float> expected, std::span<const float> found);

  double sqnr_db() const;
  double max_abs_error() const { return max_error_; }
  double error_power() const { return error_power_; }
  double cosine() const;
  // The power of the error over that of the expected values.
  double noise_ratio() const;
  // The standard error of the noise's power, as a share of it. Each `Add` is one observation.
  double noise_uncertainty() const;

 private:
  double expected_power_ = 0;
  double found_power_ = 0;
  double error_power_ = 0;
  double max_error_ = 0;
  double squared_error_powers_ = 0;
  double observations_ = 0;
};

}  // namespace octavo
