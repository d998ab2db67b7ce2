// Keeps the files that a job's results are saved in from destroying anything.

#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace octavo::jobs {

enum class FileKind : uint8_t { kModel, kStatistics, kResults, kReport };

// An Error, which offers `remedy`, unless the path holds nothing, or an earlier output of this
// kind.
void CheckReplaceable(const std::filesystem::path& path, FileKind kind, std::string_view remedy);

// An Error if an output cannot be written, is one of the `taken` paths or another output, or would
// become a sample in one of those folders. Empty paths are passed over.
void CheckOutputPaths(const std::vector<std::string>& outputs, std::vector<std::string> taken);

// `output` if that replaces nothing, and else NAME.failed.EXT.
std::filesystem::path PathOfFailedModel(const std::filesystem::path& output,
                                        const std::vector<std::string>& taken);

}  // namespace octavo::jobs
