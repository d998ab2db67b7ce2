// How much error each node causes at the outputs, for all nodes in one pass.
//
// Each quantized node is run on the float model's values, so that its error is its own. The
// gradient of a random sum of the outputs then says how much of that error reaches them, which is
// Hutchinson's estimator. So the time is that of a few runs, however many nodes there are.

#pragma once

#include "quantizer/plan/plan.h"

namespace octavo {

// Gives the weight of each element's error, from an output's index and its float values.
using ErrorWeights = std::function<Floats(size_t output, std::span<const float> values)>;

// For each plan and each node, the mean weighted squared error at the outputs. To save a copy of
// the weights, the graph's constants move into the model that this compiles; no value changes.
std::vector<std::vector<double>> MeasureSensitivities(Calibrated& calibrated,
                                                      std::span<const Plan> plans,
                                                      const ErrorWeights& weights);

}  // namespace octavo
