// Shows the outcome of a verification.

#pragma once

#include "quantizer/report/outcome.h"
#include "tools/octavo/arguments.h"

namespace octavo::cli {

// Prints it, writes any report, and gives the exit status. `written` is where a new model went.
int Present(const Arguments& arguments, const Outcome& outcome, const std::string& written = {});

}  // namespace octavo::cli
