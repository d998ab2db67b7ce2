#include "tools/octavo/terminal.h"

#include <unistd.h>

#include <chrono>
#include <cstdio>

#include "support/display.h"
#include "support/error.h"
#include "tools/octavo/arguments.h"

namespace octavo::cli {
namespace {

void ClearProgress() {
  if (::isatty(STDERR_FILENO) != 0) std::fputs("\r\x1B[K", stderr);
}

}  // namespace

Progress TerminalProgress() {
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
  ClearProgress();
  fmt::print(stderr, "{}\n", line);
}

void Warn(const std::string& warning) { Inform("octavo: warning: " + Printable(warning)); }

int Main(int count, const char* const* words) {
  const auto fail = [](std::string_view message) {
    ClearProgress();
    std::fprintf(stderr, "octavo: error: %s\n", Printable(message).c_str());
    return kBadInput;
  };
  try {
    Arguments arguments;
    if (const std::optional<int> status = Parse(count, words, arguments)) return *status;
    const int status = arguments.command(arguments);
    return std::fflush(stdout) == 0 ? status : fail("cannot write to standard output");
  } catch (const std::bad_alloc&) {
    return fail("out of memory");
  } catch (const std::exception& error) {
    return fail(error.what());
  }
}

}  // namespace octavo::cli
