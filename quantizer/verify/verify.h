// Stage 6: runs two models on the same data, and judges the second against the first.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "data/labels.h"
#include "quantizer/recipe/recipe.h"
#include "quantizer/verify/layers.h"
#include "quantizer/verify/output_errors.h"

namespace octavo {

struct VerifyLimits {
  std::optional<double> min_sqnr = {};  // In dB.
  std::optional<double> max_error = {};
  std::optional<double> max_accuracy_drop = {};  // In percentage points. Needs labels.

  // These apply only if none of those is given.
  double min_task_sqnr = kDefaultMinTaskSqnr;
  double max_kl_divergence = kDefaultMaxKlDivergence;

  // Takes over the recipe's limits, as far as none is given.
  void DefaultTo(const Recipe& recipe);
  bool any() const { return min_sqnr || max_error || max_accuracy_drop; }
};

struct VerifyOptions {
  RunOptions run = {};
  Streaming streaming = {};
  VerifyLimits limits = {};
  // The class of each row of the first output, for all samples in turn. May be empty.
  std::vector<int64_t> labels = {};
  std::map<size_t, OutputKind> kinds = {};  // By output, for those that the user has named.
  // From other samples of the same kind, or empty to take them from these.
  std::vector<OutputProfile> profiles = {};
  bool on_noise = false;       // The samples are random numbers.
  size_t layer_samples = 128;  // The most that the layers are compared on.
  Progress progress = {};
};

// Why other samples like these might give another verdict.
enum class Doubt : uint8_t { kNone, kNearLimit, kFewSamples, kFitted };

struct Verification {
  size_t samples = 0;
  std::vector<OutputResult> outputs;
  std::vector<LayerResult> layers;
  std::optional<double> agreement;  // How often the first outputs pick the same class.
  bool classifies = false;          // Labels or a softmax show that those are classes.
  std::optional<double> first_accuracy;
  std::optional<double> second_accuracy;
  bool at_chance = false;      // The first model does no better on the labels than guessing would.
  bool shows_nothing = false;  // The first model's outputs never vary, or a lone sample is blank.
  Doubt doubt = Doubt::kNone;
  std::vector<std::string> failures;  // One for each limit that was missed.
  std::vector<std::string> warnings;

  bool passed() const { return failures.empty(); }
  // Of the first output that scores next tokens, or null.
  const TokenResult* tokens() const;
  // Up to `count`, by their own error, the worst first.
  std::vector<const LayerResult*> WorstLayers(size_t count) const;
};

// A model's outputs as real values: by output, then by sample.
using OutputValues = std::vector<std::vector<Floats>>;

// For how many samples it is reasonable to hold those at once.
size_t SamplesToHold(const Model& model);

// The samples are read as the inputs of `reader`.
OutputValues ComputeOutputs(const OwnedModel& model, const Model& reader, const Samples& samples,
                            const VerifyOptions& options);

// Adds the outputs that score next tokens to the options' kinds. Their values are then not needed.
void FindNextTokenOutputs(const OwnedModel& model, const Samples& samples, VerifyOptions& options);

std::vector<OutputProfile> ProfileOutputs(const Model& model, const OutputValues& values,
                                          const VerifyOptions& options);

// The same model, stored at the other's input shapes as far as its open axes allow.
OwnedModel AtShapesOf(const OwnedModel& model, const Model& other);

// An Error if the models' inputs or outputs do not match.
void CheckComparable(const Model& first, const Model& second);

Verification Verify(const OwnedModel& first, const OwnedModel& second, const Samples& given,
                    VerifyOptions options);

}  // namespace octavo
