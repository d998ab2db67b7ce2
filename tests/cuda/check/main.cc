// octavo-gpu-check [--profile] [kernels | networks | tiles | slices | FILE.octavo[@EXTENTS]...]...
//
// Compares the first GPU with the CPU, and prints timings. With no argument it does the first
// four, which need no files.
//
// Exit status: 0 all agree, 1 a difference or a failure, 2 the back end is unavailable.

#include <fmt/format-inl.h>

#include <cstdio>

#include "support/error.h"
#include "tests/cuda/check/check.h"

// What {fmt}'s shared library would add to format-inl.h.
template char fmt::detail::decimal_point_impl(fmt::detail::locale_ref);
template auto fmt::detail::thousands_sep_impl<char>(fmt::detail::locale_ref)
    -> fmt::detail::thousands_sep_result<char>;

namespace octavo::testing {
namespace {

int Check(std::vector<std::string> parts) {
  if (const char* why = cuda::WhyNoGpu(0)) {
    fmt::print(stderr, "octavo-gpu-check: back end 'cuda' is unavailable: {}\n", why);
    return 2;
  }
  const bool profiles = std::erase(parts, "--profile") > 0;
  if (parts.empty()) parts = {"kernels", "networks", "tiles", "slices"};
  int wrong = 0;
  for (const std::string& part : parts) {
    if (part == "kernels") {
      wrong += CheckKernels() + CheckThreads();
    } else if (part == "networks") {
      wrong += CheckNetworks();
    } else if (part == "tiles") {
      TimeTiles();
    } else if (part == "slices") {
      TimeSlices();
    } else {
      wrong += CheckFile(part, profiles);
    }
  }
  fmt::print("{}\n", wrong == 0 ? "Passed." : "FAILED.");
  return wrong == 0 ? 0 : 1;
}

}  // namespace
}  // namespace octavo::testing

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  try {
    return octavo::testing::Check({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "octavo-gpu-check: error: %s\n", error.what());
    return 1;
  }
}
