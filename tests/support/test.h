// What every test includes: doctest, skipping, and the places of files.
//
//   TEST_CASE("a slow one" * doctest::test_suite("full")) { ... }
//   TEST_CASE("needs the corpus") { SKIP_WITHOUT_SHARED(); ReadModel(SharedPath("corpus/...")); }
//   BACKEND_TEST_CASE("runs once per back end") { Runner(model, RunOptions{backend.name}); }
//   CHECK_ERROR(Compile(graph), "part of the message");

#pragma once

#include <doctest/doctest.h>

#include <filesystem>
#include <functional>
#include <ostream>
#include <string>
#include <string_view>

#include "hosted/backends.h"

namespace octavo::testing {

// Makes ctest report the running test as skipped, unless it fails.
void MarkSkipped(std::string_view reason);
bool AnySkipped();

#define SKIP_UNLESS(condition, reason)                               \
  do {                                                               \
    if (!(condition)) return ::octavo::testing::MarkSkipped(reason); \
  } while (false)

// The test models and data that are not in the repository: "corpus/..." and "operators/...".
std::filesystem::path SharedPath(const std::filesystem::path& relative);
#define SKIP_WITHOUT_SHARED()                                                   \
  SKIP_UNLESS(std::filesystem::exists(::octavo::testing::SharedPath("corpus")), \
              "the shared models and data are absent")

std::filesystem::path SourcePath(const std::filesystem::path& relative);  // In the repository.

// A new folder, removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

// The message of the Error that `action` throws, or "no error".
std::string ErrorOf(const std::function<void()>& action);

// The text is used within one expression, since it may be part of a temporary.
#define CHECK_CONTAINS(text, part)                                                   \
  [&](const std::string& octavo_text) {                                              \
    CHECK_MESSAGE(octavo_text.find(part) != std::string::npos, "in: ", octavo_text); \
  }(text)

#define CHECK_ERROR(expression, part) \
  CHECK_CONTAINS(::octavo::testing::ErrorOf([&] { (void)(expression); }), part)

// Registers "<name> on <back end>" for each of BackendChoices(), skipped if it is unavailable.
int RegisterOnEachBackend(const char* name, const char* file, unsigned line,
                          void (*body)(const BackendChoice& backend));

#define OCTAVO_BACKEND_TEST_CASE(function, name)                                    \
  static void function(const ::octavo::BackendChoice& backend);                     \
  [[maybe_unused]] static const int DOCTEST_CAT(function, _registered) =            \
      ::octavo::testing::RegisterOnEachBackend(name, __FILE__, __LINE__, function); \
  static void function(const ::octavo::BackendChoice& backend)
#define BACKEND_TEST_CASE(name) OCTAVO_BACKEND_TEST_CASE(DOCTEST_ANONYMOUS(BackendTest), name)

}  // namespace octavo::testing
