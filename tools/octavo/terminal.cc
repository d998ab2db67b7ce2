#include "tools/octavo/terminal.h"

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <memory>

#include "support/display.h"
#include "support/error.h"

namespace octavo::cli {

void ClearProgress() {
  if (::isatty(STDERR_FILENO) != 0) std::fputs("\r\x1B[K", stderr);
}

Progress TerminalProgress() {
  using Clock = std::chrono::steady_clock;
  if (::isatty(STDERR_FILENO) == 0) {
    // Jobs copy the function, and the copies must keep one time.
    const auto due = std::make_shared<Clock::time_point>(Clock::now() + std::chrono::seconds(1));
    return [due](std::string_view stage, size_t done, size_t total) {
      if (Clock::now() < *due) return;
      *due = Clock::now() + std::chrono::seconds(3);
      fmt::print(stderr, "{}: {} of {}\n", stage, done, total);
    };
  }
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

}  // namespace octavo::cli
