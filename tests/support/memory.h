// What this process takes at present.

#pragma once

#include <doctest/doctest.h>
#include <unistd.h>

#include <cstdint>
#include <fstream>

namespace octavo::testing {

struct ProcessBytes {
  int64_t mapped = 0;
  int64_t resident = 0;
};

inline ProcessBytes MeasureMemory() {
  int64_t mapped = 0;
  int64_t resident = 0;
  REQUIRE(static_cast<bool>(std::ifstream("/proc/self/statm") >> mapped >> resident));
  const int64_t page = ::sysconf(_SC_PAGESIZE);
  return {mapped * page, resident * page};
}

}  // namespace octavo::testing
