// The ways to widen a model, in order of how much error each removes for the time that it adds. A
// rung is the mix that taking the first so many gives.

#pragma once

#include "quantizer/calibration/stage.h"

namespace octavo {

// What is known of one node of the calibrated graph.
struct NodeOptions {
  Precision start = Precision::kFloat;
  bool may_be_int16 = false;
  bool may_be_float = false;
  double int8_error = 0;  // At the outputs.
  double int16_error = 0;
};

using Mix = std::vector<Precision>;  // By node.

// A rough time, in int8 multiply-accumulates.
double CostOf(const Graph& graph, const Mix& mix);

class Ladder {
 public:
  // With `float_sums`, an int8 layer can give wider readers its unrounded sums. No rung has over
  // half of the multiply-accumulates in float, and those with over a quarter come last.
  Ladder(const Graph& graph, std::vector<NodeOptions> nodes, bool float_sums);

  size_t top() const { return steps_.size(); }

  double removable_error() const { return errors_[0]; }

  Mix MixAt(size_t rung) const;

  // The lowest rung that leaves so many decibels less of the removable error than `rung` does. That
  // may be a negative number.
  size_t Climb(size_t rung, double decibels) const;

 private:
  struct Step {
    size_t node;
    Precision precision;
    double gain;
    double worth;  // Gain for its cost.
  };

  void LimitFloat();
  void FollowNeighbours(Mix& mix) const;

  const Graph& graph_;
  std::vector<NodeOptions> nodes_;
  bool float_sums_;
  std::vector<Step> steps_;
  std::vector<double> errors_;  // By rung.
};

}  // namespace octavo
