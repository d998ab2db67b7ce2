// The steps that widen a model, in order of how much error each removes for the time that it adds.
// The search only has to find how many of them to take.

#pragma once

#include "quantizer/calibration/stage.h"

namespace octavo {

// Shares of the multiply-accumulates that stay in integers.
inline constexpr double kGoodIntegerShare = 0.75;
inline constexpr double kLeastIntegerShare = 0.5;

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

class Ranking {
 public:
  // With `float_sums`, an int8 layer can give wider readers its unrounded sums. The steps never put
  // over half of the multiply-accumulates in float, and those that pass a quarter come last.
  Ranking(const Graph& graph, std::vector<NodeOptions> nodes, bool float_sums);

  size_t size() const { return steps_.size(); }

  // The most steps that leave the good share in integers.
  size_t good_steps() const { return good_steps_; }

  double removable_error() const { return errors_[0]; }

  // The node's part in the error at the outputs, before any step.
  double ErrorShare(size_t node) const;

  Mix MixAfter(size_t steps) const;

  // The fewest steps that leave so many decibels less of the removable error than `steps` do. The
  // decibels may be negative.
  size_t StepsToGain(size_t steps, double decibels) const;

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
  size_t good_steps_ = 0;
  std::vector<double> errors_;  // By the number of steps taken.
};

}  // namespace octavo
