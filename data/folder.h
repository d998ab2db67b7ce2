// A folder of samples, in a stable order.

#pragma once

#include <filesystem>
#include <vector>

namespace octavo {

// The data files at any depth, ordered by path with runs of digits compared as numbers. Hidden
// files and those of no known extension are passed over. An Error if none is left, or if that would
// leave out an image or a sound. A path that is not a folder gives itself.
std::vector<std::filesystem::path> ListSampleFiles(const std::filesystem::path& folder);

// Orders "2" before "10".
bool NaturalLess(std::string_view a, std::string_view b);

}  // namespace octavo
