// What several commands make of their arguments, and their side of the terminal.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "quantizer/graph/input_shapes.h"
#include "quantizer/verify/verify.h"
#include "tools/data/samples.h"
#include "tools/octavo/arguments.h"

namespace octavo::cli {

std::vector<InputShape> InputShapes(const Arguments& arguments);

// All cores, up to 8, unless --threads says otherwise.
int ThreadCount(const Arguments& arguments);

// The flags, over what `recorder` has recorded, or over `preprocessing` if that is not empty. Links
// refer to the inputs and outputs of `model`.
DataOptions MakeDataOptions(const Arguments& arguments, const Model& model, const Model& recorder,
                            std::string_view preprocessing = {});

// `samples` are those that any labels belong to.
VerifyOptions MakeVerifyOptions(const Arguments& arguments, const Model& model,
                                const DataOptions& data, const Samples* samples);

// Fails early for an output that could not be written, or that is also an input.
void CheckOutputPaths(const Arguments& arguments);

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
