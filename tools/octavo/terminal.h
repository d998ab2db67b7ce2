// Tells the user how a command goes, on standard error.

#pragma once

#include <string>

#include "support/progress.h"

namespace octavo::cli {

Progress TerminalProgress();  // A bar on a terminal, and else a line every few seconds.
void ClearProgress();
void Inform(const std::string& line);  // Progress that is worth a line, even in a log.
void Warn(const std::string& warning);

}  // namespace octavo::cli
