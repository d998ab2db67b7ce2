// Keeps a command's outputs off its inputs.

#pragma once

#include <span>
#include <string>

#include "tools/octavo/arguments.h"

namespace octavo::cli {

// Fails early for an output that could not be written, or that is also an input: one that the
// arguments name, or one of `other_inputs`.
void CheckOutputPaths(const Arguments& arguments, std::span<const std::string> other_inputs = {});

}  // namespace octavo::cli
