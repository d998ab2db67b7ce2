// Keeps a command's outputs off its inputs, and off any file that Octavo did not write.

#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "tools/octavo/arguments.h"

namespace octavo::cli {

enum class OutputKind : uint8_t { kModel, kStatistics, kResults, kReport };

// Fails early for an output that could not be written, or that is also an input: one that the
// arguments name, or one of `other_inputs`.
void CheckOutputPaths(const Arguments& arguments, std::span<const std::string> other_inputs = {});

// An Error if writing there would replace a read-only file, or any but an earlier output of that
// kind. `remedy` is how the user insists.
void CheckReplaceable(const std::filesystem::path& path, OutputKind kind, std::string_view remedy);
// The same for the command's output and its report, unless --force is given.
void CheckReplaceable(const Arguments& arguments, OutputKind kind);

// Where a model that failed verification goes: OUT if nothing is there, and else NAME.failed.EXT.
std::filesystem::path PathOfFailedModel(const Arguments& arguments);

}  // namespace octavo::cli
