// A model with one input and one output, for tests that cannot include the library's own headers:
// the public C++ classes have the same names as some of those.

#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

namespace octavo::testing {

struct PlainCase {
  PlainCase();

  std::vector<std::byte> file;  // int8, from "input_0" to "layer_0".
  std::vector<std::byte> input;
  std::vector<std::byte> expected;
  std::filesystem::path other_file;  // One that is not a model.
};

}  // namespace octavo::testing
