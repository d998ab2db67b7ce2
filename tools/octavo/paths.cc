#include "tools/octavo/paths.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "quantizer/error.h"
#include "tools/data/formats.h"

namespace octavo::cli {
namespace {

namespace fs = std::filesystem;

bool IsSameFile(const fs::path& a, const fs::path& b) {
  std::error_code error;
  return !a.empty() && !b.empty() &&
         (fs::equivalent(a, b, error) ||
          fs::weakly_canonical(a, error) == fs::weakly_canonical(b, error));
}

// As it is written, or by way of links.
bool IsWithin(const fs::path& file, const fs::path& folder) {
  std::error_code ignored;
  if (!fs::is_directory(folder, ignored)) return false;
  const fs::path absolute = fs::absolute(file, ignored);
  for (fs::path path : {absolute.lexically_normal(), fs::weakly_canonical(absolute, ignored)}) {
    while (path.has_relative_path()) {
      path = path.parent_path();
      if (IsSameFile(path, folder)) return true;
    }
  }
  return false;
}

void CheckWritable(const std::string& output) {
  std::error_code ignored;
  const fs::path folder = fs::absolute(output, ignored).parent_path();
  if (fs::is_directory(output, ignored))
    throw Error("{}: it is a folder, expected the name of a file", output);
  if (!fs::is_directory(folder, ignored))
    throw Error("{}: cannot write it: its folder does not exist", output);
  if (::access(folder.c_str(), W_OK) != 0)
    throw Error("{}: cannot write it: its folder is not writable", output);
}

}  // namespace

void CheckOutputPaths(const Arguments& arguments, std::span<const std::string> other_inputs) {
  std::vector<std::string> taken = {arguments.model, arguments.second_model, arguments.data,
                                    arguments.calibration, arguments.labels};
  taken.insert(taken.end(), arguments.statistics.begin(), arguments.statistics.end());
  taken.insert(taken.end(), other_inputs.begin(), other_inputs.end());
  for (const std::string& output : {arguments.output, arguments.report, arguments.checkpoint}) {
    if (output.empty()) continue;
    for (const std::string& other : taken) {
      if (IsSameFile(output, other)) {
        throw Error(
            "{}: the output is also an input of this command, or another of its outputs; choose "
            "another path",
            output);
      }
      if (FormatOfExtension(output) != DataFormat::kUnknown && IsWithin(output, other)) {
        throw Error("{}: the output would be one of the samples in {}; choose another folder",
                    output, other);
      }
    }
    CheckWritable(output);
    taken.push_back(output);
  }
}

}  // namespace octavo::cli
