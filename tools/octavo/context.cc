#include "tools/octavo/context.h"

#include <algorithm>
#include <cmath>

#include "data/file_kinds.h"
#include "data/folder.h"
#include "data/labels.h"
#include "data/sounds.h"
#include "formats/read_model.h"
#include "hosted/cores.h"
#include "support/error.h"
#include "tools/octavo/paths.h"
#include "tools/octavo/terminal.h"

namespace octavo::cli {
namespace {

using Files = std::vector<std::filesystem::path>;

// The value of a flag that takes one of two words.
template <typename T>
std::optional<T> Choose(const char* flag, const std::string& word, std::pair<const char*, T> first,
                        std::pair<const char*, T> second) {
  if (word.empty()) return {};
  if (word == first.first) return first.second;
  if (word == second.first) return second.second;
  throw Error("{} {}: expected {} or {}", flag, word, first.first, second.first);
}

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

ImportOptions MakeImportOptions(const Arguments& arguments) {
  ImportOptions options{.signature = arguments.signature};
  for (const std::string& text : arguments.input_shapes)
    options.shapes.push_back(ParseInputShape(text));
  options.on_external_file = [&arguments, last = std::string()](const std::string& file) mutable {
    if (std::exchange(last, file) != file) CheckOutputPaths(arguments, {&file, 1});
  };
  return options;
}

void CheckSignature(const Arguments& arguments, std::initializer_list<const Model*> models) {
  const auto has = [&](const Model* model) {
    return FindMetadata(*model, kSignatureKey).starts_with(arguments.signature + '\0');
  };
  if (!arguments.signature.empty() && std::ranges::none_of(models, has))
    throw Error("{}: it has no signature '{}'", arguments.model, arguments.signature);
}

OwnedModel OpenModel(const Arguments& arguments, bool check_batch) {
  ImportOptions options = MakeImportOptions(arguments);
  options.check_batch = check_batch;
  OwnedModel model = ReadModel(arguments.model, options);
  CheckSignature(arguments, {&*model});
  return model;
}

int ThreadCount(const Arguments& arguments) {
  return arguments.threads.value_or(std::min(UsableCores(), 8));
}

DataOptions MakeDataOptions(const Arguments& arguments, const Model& model, const Model& recorder,
                            std::string_view preprocessing) {
  if (preprocessing.empty()) preprocessing = FindMetadata(recorder, kPreprocessingKey);
  DataOptions options{
      .streaming = {arguments.stream},
      .preprocessing = Preprocessing::FromText(preprocessing),
      .header = Choose<bool>("--header", arguments.header, {"yes", true}, {"no", false}),
      .integers = Choose<Integers>("--integers", arguments.integers, {"real", Integers::kReal},
                                   {"stored", Integers::kStored})};
  Files files;
  for (const std::string& path : {arguments.calibration, arguments.data}) {
    if (!path.empty()) std::ranges::copy(ListSampleFiles(path), std::back_inserter(files));
  }
  for (const auto& [key, value] : arguments.preprocessing) {
    if (!value) continue;
    options.preprocessing.Set(key, *value);
    const bool for_sounds = key == Preprocessing::kSampleRate;
    const DataFormat format = for_sounds ? DataFormat::kSound : DataFormat::kImage;
    // With no data at all, the flags are still worth recording.
    if (!files.empty() && std::ranges::count(files, format, FormatOfExtension) == 0) {
      throw Error("--{} applies only to {} files, and {} holds none", key,
                  for_sounds ? "sound" : "image",
                  arguments.calibration.empty() ? arguments.data : arguments.calibration);
    }
  }
  if (options.preprocessing.sample_rate == 0) CheckSampleRates(files, options.preprocessing);
  for (const std::string& text : arguments.state_links)
    options.streaming.links.push_back(ParseStateLink(model, text));
  if (arguments.state_links.empty()) options.streaming.links = RecordedStateLinks(recorder);
  return options;
}

VerifyOptions MakeVerifyOptions(const Arguments& arguments, const Model& model,
                                const DataOptions& data, const Samples* samples) {
  for (const std::optional<double>& limit :
       {arguments.min_sqnr, arguments.max_error, arguments.max_accuracy_drop}) {
    if (limit && std::isnan(*limit)) throw Error("a limit is NaN, which nothing could miss");
  }
  if (arguments.max_error.value_or(0) < 0)
    throw Error("--max-error is {}, expected 0 or more", *arguments.max_error);
  VerifyOptions options{
      .run = {arguments.backend, ThreadCount(arguments)},
      .streaming = data.streaming,
      .limits = {arguments.min_sqnr, arguments.max_error, arguments.max_accuracy_drop},
      .progress = TerminalProgress()};
  if (arguments.labels.empty()) return options;
  if (samples == nullptr) throw Error("--labels needs the samples that they belong to");
  options.labels = ReadLabels(arguments.labels, ClassLayout(model), samples->size(),
                              arguments.data.empty() ? arguments.calibration : arguments.data);
  return options;
}

}  // namespace octavo::cli
