#include "tests/cases/manifest.h"

#include <fnmatch.h>
#include <nlohmann/json.hpp>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "tests/support/test.h"

namespace octavo::testing {
namespace {

nlohmann::json ReadManifest(const std::filesystem::path& folder) {
  return nlohmann::json::parse(std::ifstream(folder / "manifest.json"));
}

bool MatchesAny(std::istream&& patterns, char separator, const std::string& name) {
  for (std::string pattern; std::getline(patterns, pattern, separator);) {
    if (::fnmatch(pattern.c_str(), name.c_str(), 0) == 0) return true;
  }
  return false;
}

void AddIfChosen(std::vector<Case>& cases, const Case& test) {
  const char* chosen = std::getenv("OCTAVO_CASES");
  if (!chosen || MatchesAny(std::istringstream(chosen), ',', test.name)) cases.push_back(test);
}

}  // namespace

std::vector<Case> OperatorCases() {
  const std::filesystem::path folder = SharedPath("operators");
  std::vector<Case> cases;
  for (const nlohmann::json& entry : ReadManifest(folder)) {
    const std::string name = entry.at("name");
    Case test{name, entry.at("kind"), folder / (name + ".tflite"), folder / name};
    if (test.kind == "float") test.tolerance = 1e-5;
    if (test.kind == "hybrid") test.tolerance = 1e-2;
    if (entry.at("note").get<std::string>().find("INEXACT") != std::string::npos) test.steps = 1;
    AddIfChosen(cases, test);
  }
  return cases;
}

std::vector<Case> CorpusCases() {
  const std::filesystem::path folder = SharedPath("corpus");
  std::vector<Case> cases;
  for (const nlohmann::json& entry : ReadManifest(folder)) {
    const std::string name = entry.at("name");
    Case test{name, entry.at("kind"), folder / entry.at("file").get<std::string>(),
              folder / "cases" / name};
    if (test.kind.starts_with("float")) {
      test.tolerance = 1e-3;
    } else if (test.kind == "hybrid" || entry.at("format") == "onnx") {
      test.tolerance = 5e-2;  // The expected values come from float arithmetic.
    }
    AddIfChosen(cases, test);
    if (!entry.at("stateful").get<bool>()) continue;
    test.arrays += ".stream";
    test.stream = true;
    AddIfChosen(cases, test);
  }
  return cases;
}

bool IsUnsupported(const Case& test) {
  return MatchesAny(std::ifstream(SourcePath("tests/cases/unsupported.txt")), '\n', test.name);
}

}  // namespace octavo::testing
