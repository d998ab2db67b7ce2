// Judges the search's trials. It has none of the samples that the final verdict is on.

#pragma once

#include "quantizer/verify/verify.h"

namespace octavo {

class Evaluator {
 public:
  // `parts` are samples that the trials are fitted to, which show rare events best, and then any
  // that they are not. Of a large part only some are used.
  Evaluator(const OwnedModel& original, std::span<const Samples* const> parts,
            VerifyOptions options);

  const std::vector<OutputProfile>& profiles() const { return options_.profiles; }

  // By how many decibels the model clears the limits, less a margin so that it does on other
  // samples too.
  double Headroom(const OwnedModel& model) const;

  // How many of the samples nothing is fitted to.
  size_t unseen_samples() const { return parts_.size() > 1 ? parts_.back().samples.size() : 0; }

  // Why the model fails on these samples, with no margin. They favour it, so that is conclusive.
  std::vector<std::string> Failures(const OwnedModel& model) const;

  // A guess at the headroom from the sum of the sensitivities. Empty if the limits do not allow
  // one.
  std::optional<double> GuessHeadroom(double error) const;

  // For MeasureSensitivities, as the limits count errors.
  Floats ErrorWeights(size_t output, std::span<const float> values) const;

 private:
  struct Part {
    SampleSubset samples;
    OutputValues expected;
  };

  double Headroom(size_t output, const std::vector<OutputValues>& found) const;

  const OwnedModel& original_;
  VerifyOptions options_;
  std::vector<Part> parts_;
  std::vector<double> powers_;  // By output, of a sample.
};

}  // namespace octavo
