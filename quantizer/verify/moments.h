// A running mean and variance, by Welford's method.

#pragma once

namespace octavo {

struct Moments {
  double count = 0;
  double mean = 0;
  double squares = 0;  // About the mean.

  void Add(double value) {
    const double step = value - mean;
    mean += step / ++count;
    squares += step * (value - mean);
  }
  double variance() const { return count > 1 ? squares / (count - 1) : 0; }
};

}  // namespace octavo
