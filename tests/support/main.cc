// The entry point of every test program, and its link to ctest.

#define DOCTEST_CONFIG_IMPLEMENT
#include "tests/support/test.h"

namespace {

constexpr int kSkippedStatus = 77;

// Lists the test cases as the CMake commands that ListTests.cmake runs.
class CtestLister final : public doctest::ConsoleReporter {
 public:
  using ConsoleReporter::ConsoleReporter;

  void report_query(const doctest::QueryData& query) override {
    for (unsigned i = 0; i < query.num_data; ++i) {
      const doctest::TestCaseData& test = *query.data[i];
      s << "set(title [==[" << test.m_name << "]==])\n"
        << "add_test(\"${name}: ${title}\" ${program} --first=" << i + 1 << " --last=" << i + 1
        << ")\nset_tests_properties(\"${name}: ${title}\" PROPERTIES SKIP_RETURN_CODE "
        << kSkippedStatus << " LABELS \"${name};" << test.m_test_suite << "\")\n";
    }
  }
};

REGISTER_REPORTER("ctest", 1, CtestLister);

}  // namespace

int main(int argc, char** argv) {
  const int status = doctest::Context(argc, argv).run();
  return status == 0 && octavo::testing::AnySkipped() ? kSkippedStatus : status;
}
