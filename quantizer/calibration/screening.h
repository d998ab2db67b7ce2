// Looks over calibration samples before any range is taken from them.

#pragma once

#include "quantizer/calibration/calibrate.h"

namespace octavo {

struct Screening {
  std::unique_ptr<Samples> kept;      // All but those with a value far beyond the others'.
  std::vector<std::string> warnings;  // For those, and for an input that never varies.
};

Screening ScreenSamples(const Graph& graph, const Calibration& calibration);

}  // namespace octavo
