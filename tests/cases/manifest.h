// The shared models that come with inputs and with outputs from an independent runtime.

#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace octavo::testing {

struct Case {
  std::string name;
  std::string kind;  // "float", "int8", "hybrid"...
  std::filesystem::path model;
  std::string arrays;   // The path before ".inputs.npz" and ".expected.npz".
  bool stream = false;  // State carries over from one sample to the next.
  // A float may be off by this times the larger of 1 and the largest expected magnitude.
  double tolerance = 0;
  int steps = 0;  // How far an integer may be off.
};

// If OCTAVO_CASES is set, only the cases that match one of its patterns: "conv_*,kws_int8".
std::vector<Case> OperatorCases();
std::vector<Case> CorpusCases();

// Whether tests/cases/unsupported.txt lists it.
bool IsUnsupported(const Case& test);

}  // namespace octavo::testing
