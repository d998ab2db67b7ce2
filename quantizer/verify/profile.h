// What an output is for, and so how its error is to be judged. The graph and the float model's
// results decide that, and the quantized model has no say.

#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "graph/ir/attributes.h"
#include "quantizer/verify/columns.h"
#include "runtime/model.h"

namespace octavo {

enum class OutputKind : uint8_t {
  kValues,
  kScores,
  kProbabilities,
  kLabels,
  kEmbeddings,
  kNextTokens
};

const char* Name(OutputKind kind);
OutputKind ParseOutputKind(std::string_view name);  // Throws an Error.

// Error over spread: for some of an output's elements, on some scale. Elements count as in ToRows.
struct Measure {
  enum class Scale : uint8_t { kLinear, kExponential, kLogistic, kLogOdds };

  // A value of the output on that scale, and how fast it changes there.
  double Value(float value, size_t column) const;
  double Slope(float value, size_t column) const;

  std::string name;  // To follow "dB" in a message: "in column 2". Empty for the plain one.
  Scale scale = Scale::kLinear;
  std::vector<bool> covers = {};  // By element, repeating. Empty for all.
  // For log-odds: the columns whose complement is the small probability, and the least that counts.
  std::vector<bool> complemented = {};
  double floor = 0;
  bool centred = false;  // An error that all of a sample's elements share does not count.

  double spread = 0;  // A sample's sum of squares about the columns' means.
  // Those means, if the samples that are judged give their own spread about them. They do not where
  // it lies in rare events, which a few samples may lack.
  std::vector<double> means = {};
  std::vector<double> corrections = {};  // For a mean of few values, which lies nearer to them.
};

// A line that scores are on one side of. Float results within `tie` of it may go either way.
struct Threshold {
  float level;
  float tie;
  std::vector<bool> covers = {};  // As in Measure.
};

inline bool Covers(const std::vector<bool>& covers, size_t element) {
  return covers.empty() || covers[element % covers.size()];
}

struct OutputProfile {
  Axis axis() const { return {columns, stride, outer}; }
  bool IsMasked(float value) const { return value <= mask_level; }
  // Gives the weight of each element's error, such that the squares add up to a share of the
  // spread, or for next tokens to the KL divergence. Masked elements get none.
  Floats ErrorWeights(std::span<const float> expected) const;

  OutputKind kind = OutputKind::kValues;
  size_t columns = 1;
  size_t stride = 1;         // From one column to the next.
  size_t outer = 0;          // As in Axis.
  double mean_elements = 1;  // Of the samples that gave the measures their spread.
  float mask_level = -INFINITY;
  std::vector<Measure> measures = {};
  std::optional<float> top_tie = {};  // The top class counts where it leads by more than this.
  std::optional<Threshold> threshold = {};
  float usual_label = 0;
};

struct OutputHints {
  std::optional<OutputKind> kind = {};  // The user's word.
  bool is_state = false;                // It is fed back as an input.
  // The inputs are noise. A model answers all noise much alike, so the spread over the samples
  // says little, and so do its decisions.
  bool on_noise = false;
};

// `results` holds the model's output in each of one or more samples. Next tokens need none.
OutputProfile ProfileOutput(const Model& model, size_t output, const std::vector<Floats>& results,
                            const OutputHints& hints);

}  // namespace octavo
