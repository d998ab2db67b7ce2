// Quantizing and then verifying, as `octavo quantize` does.

#pragma once

#include <memory>
#include <optional>

#include "quantizer/pipeline/search.h"
#include "quantizer/verify/verify.h"

namespace octavo {

struct QuantizeTask {
  Recipe recipe;
  std::optional<SearchOptions> search = {};  // Recipe "auto", starting from `recipe`.
  QuantizeOptions quantize = {};
  // To verify on. Without it an eighth of the calibration samples is set aside for that, and
  // without those, seeded random inputs serve. Labels go with whichever of the two is used.
  const Samples* data = nullptr;
  VerifyOptions verify = {};
  // For a result that will be a .tflite file, so that what is verified is what that will hold.
  std::optional<TfliteRuntime> runtime = {};
};

struct VerifiedModel {
  QuantizeResult quantized;
  OwnedModel model;
  Recipe recipe;
  Verification verification;
  std::string verified_on;  // "25 calibration samples that were set aside"
  std::optional<SearchSummary> search;
  bool random_inputs = false;  // No data was given to verify on.
  VerifyOptions verify;        // As it was verified.
};

// `graph` is as ReadGraph gave it, and `original` the same model as ReadModel did.
VerifiedModel QuantizeAndVerify(const Graph& graph, const OwnedModel& original, QuantizeTask job);

// Splits samples into those to fit to and those to judge by. A stream is cut once, near its end.
// With too few to spare any, both parts are the whole.
struct SampleSplit {
  static constexpr double kVerdictShare = 0.125;

  SampleSplit(size_t count, bool stream, double share = kVerdictShare);

  std::vector<size_t> fitted;
  std::vector<size_t> held_out;
};

// The labels of some samples, given those of all `count`.
std::vector<int64_t> SelectLabels(const std::vector<int64_t>& labels, size_t count,
                                  const std::vector<size_t>& chosen);

}  // namespace octavo
