// A model with one input and one output, for tests that cannot include the library's own headers:
// the public C++ classes have the same names as some of those.

#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <vector>

namespace octavo::testing {

class TemporaryFolder;

struct PlainCase {
  PlainCase();

  // Writes a file that lasts as long as this does.
  std::filesystem::path Save(const std::vector<std::byte>& contents) const;

  std::vector<std::byte> file;  // int8, from "input_0" to "layer_0".
  std::vector<std::byte> input;
  std::vector<std::byte> expected;
  std::filesystem::path other_file;     // One that is not a model.
  std::vector<std::byte> open_file;     // int8, with the open axis "steps".
  std::vector<std::byte> large_file;    // The same, fixed. Its weights take many pages.
  std::vector<std::byte> decoder_file;  // TinyDecoder, for 64 tokens.
  std::shared_ptr<const TemporaryFolder> folder;
};

}  // namespace octavo::testing
