#include "tools/octavo/context.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <thread>

#include "quantizer/error.h"
#include "tools/console/text.h"
#include "tools/data/labels.h"

namespace octavo::cli {
namespace {

namespace fs = std::filesystem;

thread_local Listener* current_listener = nullptr;

void ClearProgress() {
  if (::isatty(STDERR_FILENO) != 0) std::fputs("\r\x1B[K", stderr);
}

bool IsSameFile(const std::string& a, const std::string& b) {
  std::error_code error;
  return !a.empty() && !b.empty() &&
         (fs::equivalent(a, b, error) ||
          fs::weakly_canonical(a, error) == fs::weakly_canonical(b, error));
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
  options.labels = ReadLabels(arguments.labels, ClassLayout(model), samples->size());
  return options;
}

void CheckOutputPaths(const Arguments& arguments) {
  std::vector<std::string> taken = {arguments.model, arguments.second_model, arguments.data,
                                    arguments.calibration, arguments.labels};
  taken.insert(taken.end(), arguments.statistics.begin(), arguments.statistics.end());
  if (fs::path(arguments.recipe).has_extension()) taken.push_back(arguments.recipe);
  for (const std::string& output : {arguments.output, arguments.report, arguments.checkpoint}) {
    if (output.empty()) continue;
    if (std::ranges::any_of(taken,
                            [&](const std::string& other) { return IsSameFile(output, other); })) {
      throw Error(
          "{}: the output is also an input of this command, or another of its outputs; choose "
          "another path",
          output);
    }
    std::error_code ignored;
    const fs::path folder = fs::absolute(output, ignored).parent_path();
    if (fs::is_directory(output, ignored))
      throw Error("{}: it is a folder, expected the name of a file", output);
    if (!fs::is_directory(folder, ignored))
      throw Error("{}: cannot write it: its folder does not exist", output);
    if (::access(folder.c_str(), W_OK) != 0)
      throw Error("{}: cannot write it: its folder is not writable", output);
    taken.push_back(output);
  }
}

void RunQuietly(const std::vector<std::string>& words, Listener& listener) {
  std::vector<const char*> pointers = {"octavo"};
  for (const std::string& word : words) pointers.push_back(word.c_str());
  Arguments arguments;
  if (Parse(static_cast<int>(pointers.size()), pointers.data(), arguments)) {
    throw Error("an argument is not valid");
  }
  CheckOutputPaths(arguments);
  struct Scope {
    Listener* outer;
    ~Scope() { current_listener = outer; }
  };
  const Scope scope{std::exchange(current_listener, &listener)};
  arguments.command(arguments);
}

Listener* CurrentListener() { return current_listener; }

Progress TerminalProgress() {
  if (current_listener != nullptr) return current_listener->progress;
  if (::isatty(STDERR_FILENO) == 0) return {};
  using Clock = std::chrono::steady_clock;
  return [shown = Clock::time_point()](std::string_view stage, size_t done, size_t total) mutable {
    constexpr size_t kWidth = 30;
    if (done == total) return ClearProgress();
    if (Clock::now() - shown < std::chrono::milliseconds(50)) return;
    shown = Clock::now();
    fmt::print(stderr, "\r{:<17}[{:<{}}] {}/{}\x1B[K", stage,
               std::string(done * kWidth / total, '#'), kWidth, done, total);
  };
}

void Inform(const std::string& line) {
  if (current_listener != nullptr) return;
  ClearProgress();
  fmt::print(stderr, "{}\n", line);
}

void Warn(const std::vector<std::string>& warnings) {
  if (current_listener != nullptr) {
    std::ranges::copy(warnings, std::back_inserter(current_listener->warnings));
    return;
  }
  ClearProgress();
  for (const std::string& warning : warnings)
    fmt::print(stderr, "octavo: warning: {}\n", Printable(warning));
}

int Main(int count, const char* const* words) {
  const auto fail = [](std::string_view message) {
    ClearProgress();
    std::fprintf(stderr, "octavo: error: %s\n", Printable(message).c_str());
    return kBadInput;
  };
  try {
    Arguments arguments;
    if (const std::optional<int> status = Parse(count, words, arguments)) return *status;
    CheckOutputPaths(arguments);
    const int status = arguments.command(arguments);
    return std::fflush(stdout) == 0 ? status : fail("cannot write to standard output");
  } catch (const std::bad_alloc&) {
    return fail("out of memory");
  } catch (const std::exception& error) {
    return fail(error.what());
  }
}

}  // namespace octavo::cli
