#include "quantizer/jobs/inputs.h"

#include <algorithm>
#include <cmath>

#include "data/file_kinds.h"
#include "data/sounds.h"
#include "graph/ir/metadata.h"
#include "hosted/cores.h"
#include "support/error.h"

namespace octavo::jobs {
namespace {

using Files = std::vector<std::filesystem::path>;

// Sounds that are not resampled must have one rate, now and in later commands.
void CheckSampleRates(const Files& files, Preprocessing& steps) {
  std::string first = "the model's calibration data";
  for (const std::filesystem::path& file : files) {
    if (FormatOfExtension(file) != DataFormat::kSound) continue;
    const int rate = SampleRateOf(DataFile::Open(file));
    if (steps.found_rate == 0) {
      first = file.string();
      steps.Set(Preprocessing::kFoundRate, std::to_string(rate));
    }
    if (rate != steps.found_rate) {
      throw Error("{} is at {} Hz and {} at {} Hz; pass --sample-rate with the model's rate", first,
                  steps.found_rate, file.string(), rate);
    }
  }
}

}  // namespace

void RequireData(const DataSource& data) {
  if (data.empty()) throw Error("no data was given");
}

int ThreadCount(const Options& options) {
  return options.threads.value_or(std::min(UsableCores(), 8));
}

void Warn(const Options& options, const std::vector<std::string>& warnings) {
  if (options.warn) std::ranges::for_each(warnings, options.warn);
}

DataOptions MakeDataOptions(const Options& options,
                            std::initializer_list<const DataSource*> sources, const Model& model,
                            const Model& recorder, std::string_view preprocessing) {
  if (preprocessing.empty()) preprocessing = FindMetadata(recorder, kPreprocessingKey);
  DataOptions data{
      {options.stream}, Preprocessing::FromText(preprocessing), options.header, options.integers};
  Files files;
  for (const DataSource* source : sources)
    std::ranges::move(source->Files(), std::back_inserter(files));
  const auto* given = std::ranges::find(sources, false, &DataSource::empty);
  for (const auto& [key, value] : options.preprocessing) {
    data.preprocessing.Set(key, value);
    const bool for_sounds = key == Preprocessing::kSampleRate;
    const DataFormat format = for_sounds ? DataFormat::kSound : DataFormat::kImage;
    // With no data at all, the flags are still worth recording.
    if (given != sources.end() && std::ranges::count(files, format, FormatOfExtension) == 0) {
      throw Error("--{} applies only to {} files, and {} holds none", key,
                  for_sounds ? "sound" : "image", (*given)->name);
    }
  }
  data.preprocessing.DefaultTo(model);
  if (data.preprocessing.sample_rate == 0) CheckSampleRates(files, data.preprocessing);
  for (const std::string& text : options.state_links)
    data.streaming.links.push_back(ParseStateLink(model, text));
  if (options.state_links.empty()) data.streaming.links = RecordedStateLinks(recorder);
  return data;
}

VerifyOptions MakeVerifyOptions(const Options& options, const Criteria& criteria,
                                const Model& model, const Streaming& streaming,
                                const DataSource& source, const Samples* samples) {
  const VerifyLimits& limits = criteria.limits;
  for (const std::optional<double>& limit :
       {limits.min_sqnr, limits.max_error, limits.max_accuracy_drop}) {
    if (limit && std::isnan(*limit)) throw Error("a limit is NaN, which nothing could miss");
  }
  if (limits.max_error.value_or(0) < 0)
    throw Error("--max-error is {}, expected 0 or more", *limits.max_error);
  VerifyOptions verify{.run = {options.backend, ThreadCount(options)},
                       .streaming = streaming,
                       .limits = limits,
                       .progress = options.progress};
  for (const std::string& text : criteria.output_kinds) {
    WithContext("--output-kind " + text, [&] {
      const size_t equals = text.rfind('=');
      const OutputKind kind = ParseOutputKind(text.substr(equals + 1));
      for (size_t i = 0; equals == std::string::npos && i < model.outputs().size(); ++i)
        verify.kinds[i] = kind;
      if (equals != std::string::npos)
        verify.kinds[FindIo(model, model.outputs(), text.substr(0, equals), "output")] = kind;
    });
  }
  if (criteria.labels.empty()) return verify;
  if (samples == nullptr) throw Error("--labels needs the samples that they belong to");
  verify.labels = ReadLabels(criteria.labels, ClassLayout(model), samples->size(), source);
  return verify;
}

}  // namespace octavo::jobs
