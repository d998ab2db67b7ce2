// Runs a command line, and tells a terminal or a listener how it goes.

#pragma once

#include <string>
#include <vector>

#include "quantizer/verify/verify.h"

namespace octavo::cli {

// Takes the terminal's place, for a program that runs commands within itself.
struct Listener {
  Progress progress;
  std::vector<std::string> warnings = {};
  std::string outcome = {};  // Of a verification, as JSON.
};

// Runs a command line on this thread and prints nothing. A failure is thrown.
void RunQuietly(const std::vector<std::string>& words, Listener& listener);
// Null but within RunQuietly.
Listener* CurrentListener();

// A bar on standard error, if that is a terminal.
Progress TerminalProgress();
void Inform(const std::string& line);  // Progress that is worth a line, even in a log.
void Warn(const std::vector<std::string>& warnings);

}  // namespace octavo::cli
