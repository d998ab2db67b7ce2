#include "tests/support/test.h"

#include <cstdlib>
#include <map>

#include "support/error.h"

namespace octavo::testing {
namespace {

bool any_skipped = false;

struct BackendTest {
  void (*body)(const BackendChoice& backend);
  const BackendChoice* backend;
};

// By the test's name: a doctest case is a function with no arguments.
std::map<std::string, BackendTest>& BackendTests() {
  static std::map<std::string, BackendTest> tests;
  return tests;
}

void RunBackendTest() {
  const BackendTest& test = BackendTests().at(doctest::getContextOptions()->currentTest->m_name);
  SKIP_UNLESS(test.backend->unavailable == nullptr, test.backend->unavailable);
  test.body(*test.backend);
}

}  // namespace

void MarkSkipped(std::string_view reason) {
  MESSAGE("skipped: ", std::string(reason));
  any_skipped = true;
}

bool AnySkipped() { return any_skipped; }

std::filesystem::path SharedPath(const std::filesystem::path& relative) {
  return OCTAVO_SHARED_DIR / relative;
}

std::filesystem::path SourcePath(const std::filesystem::path& relative) {
  return OCTAVO_SOURCE_DIR / relative;
}

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "octavo-test-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw Error("cannot make the folder {}", name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ErrorOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

int RegisterOnEachBackend(const char* name, const char* file, unsigned line,
                          void (*body)(const BackendChoice& backend)) {
  for (const BackendChoice& backend : BackendChoices()) {
    const auto entry = BackendTests().insert(
        {fmt::format("{} on {}", name, backend.name), BackendTest{body, &backend}});
    doctest::detail::regTest(
        doctest::detail::TestCase(RunBackendTest, file, line, doctest::detail::TestSuite() * "") *
        entry.first->first.c_str());
  }
  return 0;
}

}  // namespace octavo::testing
