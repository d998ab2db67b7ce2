// Stage 6: runs two models on the same data, and judges the second against the first.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/labels.h"
#include "quantizer/verify/layers.h"
#include "runtime/arithmetic.h"  // Its local `Limits` would shadow ours if it came later.

namespace octavo {

inline constexpr double kDefaultMinSqnr = 15;

struct VerifyLimits {
  std::optional<double> min_sqnr = {};  // In dB. kDefaultMinSqnr if no limit at all is given.
  std::optional<double> max_error = {};
  std::optional<double> max_accuracy_drop = {};  // In percentage points. Needs labels.

  bool any() const { return min_sqnr || max_error || max_accuracy_drop; }
};

struct VerifyOptions {
  RunOptions run = {};
  Streaming streaming = {};
  VerifyLimits limits = {};
  // The class of each row of the first output, for all samples in turn. May be empty.
  std::vector<int64_t> labels = {};
  size_t layer_samples = 128;  // The most that the layers are compared on.
  Progress progress = {};
};

struct OutputResult {
  std::string name;
  Deviation deviation = {};
  std::vector<Deviation> over_time = {};  // In a stream: by tenths of it.
};

struct Verification {
  size_t samples = 0;
  std::vector<OutputResult> outputs;
  std::vector<LayerResult> layers;
  std::optional<double> agreement;  // How often the first outputs pick the same class.
  bool classifies = false;          // Labels or a softmax show that those are classes.
  std::optional<double> first_accuracy;
  std::optional<double> second_accuracy;
  bool at_chance = false;  // The first model does no better on the labels than guessing would.
  std::vector<std::string> failures;  // One for each limit that was missed.
  std::vector<std::string> warnings;

  bool passed() const { return failures.empty(); }
  double worst_sqnr_db() const;
  // Up to `count`, by their own error, the worst first.
  std::vector<const LayerResult*> WorstLayers(size_t count) const;
};

// An Error if the models' inputs or outputs do not match.
void CheckComparable(const Model& first, const Model& second);

Verification Verify(const OwnedModel& first, const OwnedModel& second, const Samples& samples,
                    const VerifyOptions& options);

}  // namespace octavo
