#include <cstdio>

#include "support/display.h"
#include "tools/octavo/arguments.h"
#include "tools/octavo/terminal.h"

int main(int argc, char** argv) {
  using namespace octavo::cli;  // NOLINT(google-build-using-namespace)
  const auto fail = [](std::string_view message) {
    ClearProgress();
    std::fprintf(stderr, "octavo: error: %s\n", octavo::Printable(message).c_str());
    return kBadInput;
  };
  try {
    Arguments arguments;
    if (const std::optional<int> status = Parse(argc, argv, arguments)) return *status;
    const int status = arguments.command(arguments);
    return std::fflush(stdout) == 0 ? status : fail("cannot write to standard output");
  } catch (const std::bad_alloc&) {
    return fail("out of memory");
  } catch (const std::exception& error) {
    return fail(error.what());
  }
}
