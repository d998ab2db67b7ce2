// A text file that gives the class of each file of a folder, by the file's name.

#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "data/data_file.h"

namespace octavo {

struct NamedClasses {
  std::vector<std::string> of_files;
  std::set<std::string> all;  // Also those that none of the files has.
};

// A row is a file's name or path, and its class. Empty if `list` is not such a table. Names without
// an extension count only if they cover all of `files`, which are relative to `folder`.
std::optional<NamedClasses> ReadLabelList(const DataFile& list, const std::filesystem::path& folder,
                                          std::span<const std::filesystem::path> files);

}  // namespace octavo
