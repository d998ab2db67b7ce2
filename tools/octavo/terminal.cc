#include "tools/octavo/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "support/display.h"
#include "support/error.h"
#include "tools/octavo/paths.h"

namespace octavo::cli {
namespace {

thread_local Listener* current_listener = nullptr;

void ClearProgress() {
  if (::isatty(STDERR_FILENO) != 0) std::fputs("\r\x1B[K", stderr);
}

}  // namespace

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
