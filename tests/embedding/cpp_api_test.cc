// The C++ header over the C interface.

#include <doctest/doctest.h>
#include <octavo/octavo.hpp>

#include <fstream>
#include <numeric>

#include "tests/embedding/plain_case.h"

namespace octavo::testing {
namespace {

TEST_CASE("a C++ interpreter keeps its model alive, and may be moved") {
  const PlainCase test;
  Interpreter first(Model(std::vector(test.file), {.threads = 2}));
  Interpreter interpreter = std::move(first);
  std::ranges::copy(test.input, interpreter.input("input_0").values<std::byte>().begin());
  interpreter.Invoke();
  CHECK(std::ranges::equal(std::as_bytes(interpreter.output(0).values<const int8_t>()),
                           test.expected));
  CHECK_THROWS_WITH_AS(interpreter.output(0).values<float>(),
                       "tensor 'layer_0' has another element type", Failure);
  CHECK_THROWS_WITH_AS(interpreter.output("y"), "the model has no output named 'y'", Failure);
}

std::span<const int8_t> RunAt(Interpreter& interpreter, int32_t steps) {
  interpreter.Resize({{"steps", steps}});
  std::ranges::fill(interpreter.input(0).values<int8_t>(), int8_t{7});
  interpreter.Invoke();
  return interpreter.output(0).values<const int8_t>();
}

TEST_CASE("a C++ interpreter plans again as an axis grows, but not past a bound") {
  const PlainCase test;
  Interpreter growing((Model(test.open_file)));
  Interpreter bounded(Model(test.open_file, {.bounds = {{"steps", 300}}}));
  for (const int32_t steps : {3, 300, 1, 77}) {
    const auto expected = RunAt(bounded, steps);
    CHECK(expected.size() == steps * size_t{200});
    CHECK(std::ranges::equal(RunAt(growing, steps), expected));
  }
  CHECK(RunAt(growing, 301).size() > RunAt(bounded, 300).size());
  CHECK_THROWS_WITH_AS(RunAt(bounded, 301), doctest::Contains("'steps' is 301"), Failure);
  CHECK_THROWS_WITH_AS(growing.Resize({{"time", 2}}), "the model has no open axis 'time'", Failure);
}

TEST_CASE("a C++ interpreter continues a decoder's text, also as it plans again") {
  const PlainCase test;
  const auto take = [](Interpreter& interpreter, int32_t first, int32_t count) {
    interpreter.Resize({{"sequence", count}});
    const auto tokens = interpreter.input(0).values<int64_t>();
    std::iota(tokens.begin(), tokens.end(), first);
    interpreter.Invoke();
    const auto scores = interpreter.output(0).values<const float>();
    return std::vector(scores.begin(), scores.end());
  };
  Interpreter all((Model(test.Save(test.decoder_file))));
  const std::vector<float> whole = take(all, 0, 40);
  REQUIRE(whole.size() == 40 * 16);
  Interpreter last(Model(test.decoder_file, {.bounds = {{"scored", 1}}}));
  take(last, 0, 3);
  take(last, 3, 36);
  CHECK(take(last, 39, 1) == std::vector(whole.end() - 16, whole.end()));
}

TEST_CASE("once a file is loaded, overwriting or truncating it changes nothing") {
  const PlainCase test;
  for (const char* backend : {"auto", "reference"}) {
    for (const bool open : {false, true}) {
      const std::vector<std::byte>& contents = open ? test.open_file : test.large_file;
      const std::filesystem::path path = test.Save(contents);
      Interpreter mapped(Model(path, {.backend = backend}));
      Interpreter copied((Model(contents)));
      const auto compare = [&](int32_t steps) {
        for (Interpreter* interpreter : {&mapped, &copied}) {
          if (open) interpreter->Resize({{"steps", steps}});
          std::ranges::fill(interpreter->input(0).values<int8_t>(), int8_t{7});
          interpreter->Invoke();
        }
        CHECK(std::ranges::equal(mapped.output(0).values<const int8_t>(),
                                 copied.output(0).values<const int8_t>()));
      };
      std::fstream(path, std::ios::in | std::ios::out) << std::string(contents.size(), 'x');
      compare(5);
      std::filesystem::resize_file(path, 0);
      compare(500);
    }
  }
}

TEST_CASE("C++ failures name the file") {
  CHECK_THROWS_WITH_AS(Model("absent.octavo"),
                       doctest::Contains("absent.octavo: cannot read: No such file"), Failure);
  CHECK_THROWS_WITH_AS(Model(PlainCase().other_file),
                       doctest::Contains("LICENSE: not an Octavo model"), Failure);
}

}  // namespace
}  // namespace octavo::testing
