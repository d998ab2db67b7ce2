// The C++ header over the C interface.

#include <doctest/doctest.h>
#include <octavo/octavo.hpp>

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

TEST_CASE("C++ failures name the file") {
  CHECK_THROWS_WITH_AS(Model("absent.octavo"), doctest::Contains("absent.octavo: No such file"),
                       Failure);
  CHECK_THROWS_WITH_AS(Model(PlainCase().other_file),
                       doctest::Contains("LICENSE: not an Octavo model"), Failure);
}

}  // namespace
}  // namespace octavo::testing
