// What fine-tuning makes small: the distance from the float model's outputs, and from any labels.

#pragma once

#include <span>
#include <vector>

#include "quantizer/gradients/tape.h"
#include "quantizer/training/teacher.h"
#include "quantizer/verify/profile.h"
#include "quantizer/verify/verify.h"

namespace octavo::training {

// The `classes` of the labels of one sample.
Floats ToClasses(const ClassLayout& layout, std::span<const int64_t> labels);

class Objective {
 public:
  Objective(const Graph& simulation, const std::vector<TensorId>& features,
            std::vector<OutputProfile> profiles);

  // Notes the usual size of each feature, so that all count alike. Call it first.
  void Observe(const Example& example);

  // Gives the loss on the example that the tape has just run, and adds its gradient to the tape.
  double Seed(const Example& example, Tape& tape) const;

 private:
  enum class Kind : uint8_t { kValues, kSoftmax, kLogistic };
  // For probabilities the gradient enters before their softmax or logistic, as a cross-entropy's:
  // it would vanish on the way through a confident one.
  struct Head {
    Kind kind = Kind::kValues;
    TensorId entry = kNoTensor;
    float beta = 1;
    double power = 1e-20;  // The sum of squares, over the examples observed.
  };

  static Head FindHead(const Graph& graph, TensorId output);

  double SeedFeature(const Head& head, const Floats& wanted, Tape& tape) const;
  double SeedValues(size_t output, const Floats& wanted, Tape& tape) const;

  std::vector<OutputProfile> profiles_;
  std::vector<Head> heads_;
  std::vector<Head> features_;
  double observed_ = 0;
};

}  // namespace octavo::training
