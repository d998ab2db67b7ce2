// Each limit of a verdict, from just inside it and from just outside.

#include "quantizer/verify/verdict.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

bool Passes(const OutputResult& output, const VerifyLimits& limits = {}, size_t samples = 100) {
  Verification result;
  result.samples = samples;
  result.outputs = {output};
  Judge(limits, result);
  return result.passed();
}

TEST_CASE("an output passes down to the limit on its task SQNR") {
  const auto at = [](double decibels) {
    return OutputResult{.name = "y", .task = {{"", decibels, 0}}};
  };
  CHECK(Passes(at(20)));
  CHECK_FALSE(Passes(at(19.99)));
  CHECK(Passes(at(12), {.min_task_sqnr = 12}));
  CHECK_FALSE(Passes(at(11.99), {.min_task_sqnr = 12}));
}

TEST_CASE("given limits hold exactly") {
  OutputResult output;
  output.deviation.Add(std::array{2.5F}, std::array{2.25F});
  CHECK(Passes(output, {.min_sqnr = 19.99}));
  CHECK_FALSE(Passes(output, {.min_sqnr = 20.01}));
  CHECK(Passes(output, {.max_error = 0.25}));
  CHECK_FALSE(Passes(output, {.max_error = 0.2499}));
}

TEST_CASE("an accuracy may drop by just the limit") {
  const auto passes = [](double accuracy, double limit) {
    Verification result;
    result.first_accuracy = 0.93;
    result.second_accuracy = accuracy;
    Judge({.max_accuracy_drop = limit}, result);
    return result.passed();
  };
  CHECK(passes(0.93, 0));
  CHECK(passes(0.92, 1));
  CHECK_FALSE(passes(0.9199, 1));
}

TEST_CASE("the decisions that may change follow the size of the error") {
  const auto changing = [](int64_t changed, int64_t total) {
    return OutputResult{.name = "y", .decisions = {{"top classes", 0.02, changed, total}}};
  };
  CHECK(Passes(changing(20, 1000)));
  CHECK_FALSE(Passes(changing(21, 1000)));
  CHECK(Passes(changing(200, 1000), {.min_task_sqnr = 0}));
  CHECK_FALSE(Passes(changing(201, 1000), {.min_task_sqnr = 0}));
  // One change may be chance, but not among a handful of samples.
  CHECK(Passes(changing(1, 8), {}, 8));
  CHECK_FALSE(Passes(changing(2, 8), {}, 8));
  CHECK_FALSE(Passes(changing(1, 7), {}, 7));
}

TEST_CASE("one lost mask or one NaN fails") {
  CHECK(Passes({}));
  CHECK_FALSE(Passes({.name = "y", .unmasked = 1}));
  CHECK_FALSE(Passes({.name = "y", .has_nan = true}));
  CHECK_FALSE(Passes({.name = "y", .has_nan = true}, {.max_error = 1}));
}

TEST_CASE("next tokens are held to their divergence, clear choices and perplexity") {
  const auto passes = [](double divergence, double clear_changes, TokenMean growth) {
    const TokenResult tokens{4096, {divergence, 0}, 1, clear_changes, {{20, 20, growth}}};
    return Passes({.name = "y", .tokens = tokens}, {.max_kl_divergence = 0.1});
  };
  CHECK(passes(0.1, 0.05, {0.1, 0}));
  CHECK_FALSE(passes(0.101, 0, {}));
  CHECK_FALSE(passes(0, 0.051, {}));
  CHECK(passes(0, 0, {0.129, 0.01}));
  CHECK_FALSE(passes(0, 0, {0.131, 0.01}));
  CHECK_FALSE(Passes({.name = "y", .tokens = TokenResult{}}));
}

}  // namespace
}  // namespace octavo::testing
