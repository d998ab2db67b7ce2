#include "tools/octavo/context.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <thread>

#include "quantizer/error.h"
#include "tools/data/folder.h"
#include "tools/data/labels.h"
#include "tools/octavo/terminal.h"

namespace octavo::cli {
namespace {

void WarnOfUnreadableMedia(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) return;
  const auto files = ListUnreadableMedia(path);
  if (files.empty()) return;
  Warn({fmt::format("{}: {} of its pictures or sounds are in formats that are not read, such as {}",
                    path, files.size(), files[0].string())});
}

}  // namespace

std::vector<InputShape> InputShapes(const Arguments& arguments) {
  std::vector<InputShape> shapes;
  for (const std::string& text : arguments.input_shapes) shapes.push_back(ParseInputShape(text));
  return shapes;
}

int ThreadCount(const Arguments& arguments) {
  int cores = static_cast<int>(std::thread::hardware_concurrency());
#ifdef __linux__
  if (cpu_set_t allowed; ::sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
    cores = CPU_COUNT(&allowed);
#endif
  return arguments.threads.value_or(std::clamp(cores, 1, 8));
}

DataOptions MakeDataOptions(const Arguments& arguments, const Model& model, const Model& recorder,
                            std::string_view preprocessing) {
  if (preprocessing.empty()) preprocessing = FindMetadata(recorder, kPreprocessingKey);
  DataOptions options{{arguments.stream}, Preprocessing::FromText(preprocessing)};
  std::vector<std::string> paths = {arguments.calibration, arguments.data};
  std::erase(paths, "");
  std::ranges::for_each(paths, WarnOfUnreadableMedia);
  for (const auto& [key, value] : arguments.preprocessing) {
    if (!value) continue;
    options.pictures.Set(key, *value);
    // With no data at all, the flags are still worth recording.
    if (!paths.empty() && std::ranges::none_of(paths, HoldsPictures))
      throw Error("--{} applies only to picture files, and {} holds none", key, paths[0]);
  }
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
