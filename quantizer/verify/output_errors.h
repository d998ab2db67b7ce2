// Adds up one output's errors over samples, in the ways that its profile asks for.

#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "quantizer/verify/deviation.h"
#include "quantizer/verify/next_tokens.h"
#include "quantizer/verify/profile.h"

namespace octavo {

// The result of one of the profile's measures.
struct TaskSqnr {
  // What it would be with the error larger by so many standard errors.
  double Pessimistic(double standard_errors) const;

  std::string name;
  double decibels;
  double uncertainty;  // The standard error of the noise ratio, as a share of it.
};

// Decisions that differ from the float model's, aside from its near-ties.
struct Decisions {
  // Over 1, more have changed than the default limit allows.
  double severity() const {
    return static_cast<double>(changed) / std::max(static_cast<double>(total) * allowed_share, 1.0);
  }

  const char* name;      // "top classes"
  double allowed_share;  // At the default limit.
  int64_t changed = 0;
  int64_t total = 0;
};

// One sample's error at one output.
struct SampleError {
  size_t number;  // Its place in what the user gave.
  Deviation deviation;
  double mean_square;
};

struct OutputResult {
  // The lowest, or null for labels and next tokens.
  const TaskSqnr* worst() const;

  std::string name;
  OutputKind kind = OutputKind::kValues;
  Deviation deviation = {};
  std::vector<Deviation> over_time = {};  // In a stream: by tenths of it.
  std::vector<TaskSqnr> task = {};
  std::vector<Decisions> decisions = {};
  std::optional<TokenResult> tokens = {};
  std::vector<SampleError> worst_samples = {};  // The worst first. Next tokens have none.
  int64_t unmasked = 0;                         // Elements that only the float model masks.
  bool varies = false;   // The float model's results are not the same in every sample.
  bool has_nan = false;  // In either model.
};

// With zeros at the end, up to `size`.
Floats Padded(std::span<const float> values, size_t size);

// For OutputErrors.
inline size_t RunLength(size_t samples, bool stream) { return stream ? samples / 12 + 1 : 1; }

class OutputErrors {
 public:
  // Steps of a stream are not independent, so `run_length` of them count as one observation.
  OutputErrors(std::string name, const OutputProfile& profile, size_t run_length);

  // `next_tokens` is as ReadNextTokens gives it.
  void Add(std::span<const float> expected, std::span<const float> found,
           std::span<const int32_t> next_tokens = {});

  OutputResult Result() const;

 private:
  struct Noise {
    double error = 0;
    double spread = 0;
  };

  void AddRows(std::span<const float> expected, std::span<const float> found);
  void AddTopClasses(std::span<const float> expected, std::span<const float> found);
  void AddCrossings(std::span<const float> expected, std::span<const float> found);

  const OutputProfile& profile_;
  OutputResult result_;
  Floats first_;
  size_t run_length_;
  size_t samples_ = 0;
  std::vector<std::vector<Noise>> noises_;  // By measure, then by observation.
  Decisions top_classes_{"top classes", 0.02};
  Decisions sides_{"sides of the threshold", 0.01};
  Decisions labels_{"labels", 0.02};
  std::vector<int64_t> tops_;  // By column, how often the float model has it on top.
  TokenErrors tokens_;
  int64_t positives_ = 0;
  int64_t unusual_labels_ = 0;
};

}  // namespace octavo
