// The float model, as the source of what the integer one should compute.

#pragma once

#include <span>
#include <vector>

#include "graph/compile/runner.h"

namespace octavo::training {

// One sample, or a blend of two, with what the model should make of it.
struct Example {
  Ints extents;  // By open axis.
  std::vector<Shape> shapes;
  std::vector<Bytes> inputs;
  std::vector<Floats> outputs;
  std::vector<Floats> features;  // For each of Teacher::features().
  Floats classes;  // The labels' probability of each score of the first output, or none.
};

// One thread uses it at a time.
class Teacher {
 public:
  Teacher(const OwnedModel& model, const Graph& integer);

  // The results of the integer graph's layers that the float model has too.
  const std::vector<TensorId>& features() const { return features_; }

  // Fills in the outputs and features: from fresh state, or from what the last example left.
  void FillTargets(Example& example, bool fresh);

 private:
  struct Counterpart {
    TensorId id;
    size_t feature;
    Floats gains;  // From equalization.
  };

  Runner runner_;
  std::vector<TensorId> features_;
  std::vector<std::vector<Counterpart>> by_step_;
};

}  // namespace octavo::training
