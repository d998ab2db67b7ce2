#include "quantizer/verify/deviation.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace octavo {

void Deviation::Add(std::span<const float> expected, std::span<const float> found) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  double error_power = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    double a = expected[i];
    double b = found[i];
    if (!std::isfinite(a - b)) {
      // Agreeing on an infinity is no error. A NaN always is, even if both models give it.
      if (a == b) continue;
      a = 0;
      b = kLargest;
    }
    expected_power_ += a * a;
    found_power_ += b * b;
    error_power += (a - b) * (a - b);
    max_error_ = std::max(max_error_, std::abs(a - b));
  }
  error_power_ += error_power;
  squared_error_powers_ += error_power * error_power;
  ++observations_;
}

double Deviation::noise_ratio() const {
  const double limit = std::pow(10, kLimitDb / 10);
  return error_power_ == 0 ? 1 / limit
                           : std::clamp(error_power_ / expected_power_, 1 / limit, limit);
}

double Deviation::noise_uncertainty() const {
  if (error_power_ == 0) return 0;
  const double concentration = squared_error_powers_ / (error_power_ * error_power_);
  return std::sqrt(std::max(concentration - 1 / observations_, 0.0));
}

double Deviation::sqnr_db() const { return -10 * std::log10(noise_ratio()); }

double Deviation::cosine() const {
  if (error_power_ == 0) return 1;
  if (expected_power_ == 0 || found_power_ == 0) return 0;
  const double product = (expected_power_ + found_power_ - error_power_) / 2;
  return std::clamp(product / std::sqrt(expected_power_ * found_power_), -1.0, 1.0);
}

}  // namespace octavo
