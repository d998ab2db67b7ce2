// One function for each job that a user can ask for. The command line and Python are thin faces of
// these. They print nothing and, but for a checkpoint, write no file. Each failure is an Error.

#pragma once

#include "data/dataset.h"
#include "formats/read_model.h"
#include "quantizer/report/outcome.h"
#include "quantizer/training/trainer.h"

namespace octavo::jobs {

// How samples are read and run. What is not given here is what the model records.
struct Options {
  std::map<std::string, std::string> preprocessing = {};  // As Preprocessing::Set takes them.
  std::optional<bool> header = {};
  std::optional<Integers> integers = {};
  bool stream = false;
  std::vector<std::string> state_links = {};  // As ParseStateLink takes them.
  std::string backend = "auto";
  std::optional<int> threads = {};  // By default 1 for Run, and else the usable cores up to 8.
  Progress progress = {};
  std::function<void(const std::string&)> warn = {};
};

struct SourceModel {
  ModelFile file;
  ImportOptions import = {};
};

struct ChosenRecipe {
  Recipe recipe;
  bool search = false;  // It is `auto`, which starts from `recipe`.
};

// By name or path, with "KEY=VALUE" overrides, and the type of inputs and outputs unless it is
// empty.
ChosenRecipe ChooseRecipe(const std::string& name, std::span<const std::string> overrides,
                          const std::string& io);

// By the extension of the path that the model will be saved at.
Target TargetOf(const std::filesystem::path& path);

struct Criteria {
  VerifyLimits limits = {};
  DataSource labels = {};
  std::vector<std::string> output_kinds = {};  // "NAME=KIND", or just KIND for all outputs.
};

struct QuantizeRequest {
  ChosenRecipe recipe;
  DataSource calibration = {};
  DataSource data = {};  // To verify on.
  Criteria criteria = {};
  std::vector<std::string> statistics = {};  // Files that Calibrate's results were saved in.
  PassObserver after_pass = {};
  SearchOptions search = {};  // For recipe `auto`.
};

// Quantizes and verifies. The result is the outcome's second model, even if it failed.
Outcome Quantize(const SourceModel& model, const QuantizeRequest& request, const Options& options);

// The same, with training on the request's calibration samples in between.
Outcome FineTune(const SourceModel& model, const QuantizeRequest& request,
                 training::Settings settings, const Options& options);

Statistics Calibrate(const SourceModel& model, const Recipe& recipe, const DataSource& calibration,
                     const Options& options);

// A model that is ready to save: without dead channels, and with the options' preprocessing.
struct ConvertRequest {
  std::optional<int> fake_quant_bits = {};  // Asks for the training rewrite.
  DataSource calibration = {};              // For that rewrite's ranges.
};
OwnedModel Convert(const SourceModel& model, const ConvertRequest& request, const Options& options);

Outcome Verify(const OwnedModel& first, const OwnedModel& second, const DataSource& data,
               const Criteria& criteria, const Options& options);

// Gives `results` an array of [samples, *shape] for each output, as they are computed; or if it
// takes samples apart, of [1, *shape] for each sample.
void Run(const OwnedModel& model, const DataSource& data, bool dequantize, const Options& options,
         ArraySink& results);

}  // namespace octavo::jobs
