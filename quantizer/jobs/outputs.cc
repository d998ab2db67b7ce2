#include "quantizer/jobs/outputs.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "data/file_kinds.h"
#include "data/npy.h"
#include "data/npz.h"
#include "formats/write_model.h"
#include "quantizer/report/html.h"
#include "support/error.h"
#include "support/file.h"

namespace octavo::jobs {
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

// Whether a file is there with anything in it to lose, as /dev/null or a fresh temporary is not.
bool HoldsData(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && fs::file_size(path, ignored) != 0;
}

bool IsEarlierOutput(const fs::path& path, FileKind kind) try {
  if (kind == FileKind::kModel) return IsWrittenModel(path);
  const DataFile file = DataFile::Open(path);
  const std::string start = file.ReadText(0, 4096);
  if (kind == FileKind::kStatistics) return IsStatisticsFile(std::as_bytes(std::span(start)));
  if (kind == FileKind::kReport) return IsReport(start);
  return IsNpzFile(file) ? NpzReader(file).IsWritten() : IsWrittenNpy(start);
} catch (const Error&) {
  return false;
}

// Empty if it may be replaced.
std::string WhyKept(const fs::path& path, FileKind kind) {
  constexpr const char* kKinds[] = {"a model", "statistics", "results", "a report"};
  if (!HoldsData(path)) return {};
  // A rename would replace it all the same, as would root.
  if (::access(path.c_str(), W_OK) != 0 ||
      (fs::status(path).permissions() & fs::perms::owner_write) == fs::perms::none) {
    return "it is read-only";
  }
  if (IsEarlierOutput(path, kind)) return {};
  return fmt::format("it exists, and Octavo did not write it as {}",
                     kKinds[static_cast<int>(kind)]);
}

}  // namespace

void CheckReplaceable(const fs::path& path, FileKind kind, std::string_view remedy) {
  if (const std::string reason = WhyKept(path, kind); !reason.empty())
    throw Error("{}: {}; choose another name, or pass {} to replace it", path.string(), reason,
                remedy);
}

fs::path PathOfFailedModel(const fs::path& output, const std::vector<std::string>& taken) {
  if (!HoldsData(output)) return output;
  for (int number = 1;; ++number) {
    fs::path path = output;
    path.replace_extension(fmt::format(".failed{}{}", number == 1 ? "" : std::to_string(number),
                                       output.extension().string()));
    if (WhyKept(path, FileKind::kModel).empty() &&
        std::ranges::none_of(taken,
                             [&](const std::string& other) { return IsSameFile(path, other); })) {
      return path;
    }
  }
}

void CheckOutputPaths(const std::vector<std::string>& outputs, std::vector<std::string> taken) {
  for (const std::string& output : outputs) {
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

}  // namespace octavo::jobs
