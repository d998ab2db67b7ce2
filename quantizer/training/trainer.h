// Trains the weights and ranges of an integer graph through its simulation.

#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "quantizer/pipeline/verified.h"

namespace octavo::training {

// The state after an epoch. Epoch 0 is the start.
struct EpochReport {
  int epoch;
  double loss;  // On the samples set aside.
  int best_epoch;
};

struct Settings {
  int epochs = 30;
  double learning_rate = 0.02;  // The most that a weight moves in one update, in its own steps.
  unsigned seed = 0;
  int threads = 1;  // The result is the same for any number.
  std::filesystem::path checkpoint =
      {};  // If given, read at the start and written after each epoch.
  Progress progress = {};
  std::function<void(const EpochReport&)> after_epoch = {};
};

struct TrainingSet {
  const OwnedModel& teacher;  // The float model.
  const Samples& samples;
  const std::vector<int64_t>& labels;  // As for VerifyOptions; may be empty.
  SampleSplit split;
  VerifyOptions verify = {};  // For the samples set aside, with the outputs' profiles.
};

struct Trained {
  int best_epoch;  // 0 if none did better than the start.
  std::filesystem::path
      checkpoint;  // The one written: not the one given, if that is another run's.
};

// Replaces the graph, which `recipe` made, by the best of any epoch.
Trained Train(QuantizeResult& quantized, const Recipe& recipe, const TrainingSet& set,
              const Settings& settings);

}  // namespace octavo::training
