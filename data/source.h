// Where samples or labels come from: a file, a folder, or arrays that the caller holds.

#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "data/array.h"
#include "data/folder.h"

namespace octavo {

// What an .npz file holds; or without keys, the one array of an .npy file.
struct ArrayBatch {
  std::string name;
  std::vector<std::string> keys;
  std::vector<Array> arrays;
};

struct DataSource {
  DataSource() = default;
  DataSource(const std::convertible_to<std::filesystem::path> auto& file_or_folder)
      : path(file_or_folder), name(path.string()) {}

  bool empty() const { return path.empty() && batches.empty(); }
  std::vector<std::filesystem::path> Files() const {
    return path.empty() ? std::vector<std::filesystem::path>() : ListSampleFiles(path);
  }

  std::filesystem::path path;
  std::string name;                 // For messages.
  std::vector<ArrayBatch> batches;  // Without a path. They read as the files of a folder do.
};

}  // namespace octavo
