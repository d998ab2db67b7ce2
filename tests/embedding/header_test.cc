// `convert -o model.h`, and the kernels that such a header names.

#include <cmath>
#include <set>

#include "formats/c_header.h"
#include "formats/write_model.h"
#include "kernels/cpu/small/linkable.h"
#include "kernels/cpu/small/small.h"
#include "runtime/ops/binary.h"
#include "support/error.h"
#include "support/file.h"
#include "tests/embedding/layers.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

TEST_CASE("every operator has a kernel that firmware can link") {
  std::set<std::string> symbols;
  for (const auto& [symbol, kernel] : LinkableKernels()) {
    const Operator& op = *kernel->operators[0];
    const Backend& backend = *kernel->backends[0];
    const char* suffix = backend.name == std::string_view("small") ? "_v2" : "";
    CHECK(symbol == fmt::format("octavo_{}_{}{}", backend.name, op.name, suffix));
    CHECK(backend.kernels[0].family == op.family);
    symbols.insert(symbol);
  }
  for (const Operator* op : AllOperators()) {
    CHECK_MESSAGE(symbols.contains(fmt::format("octavo_reference_{}", op->name)),
                  "kernels/cpu/small/linkable.cc lacks ", std::string(op->name));
  }
}

TEST_CASE("the small back end takes int8 weights, and gives the reference's bits") {
  const std::array backends = {&small::kBackend};
  for (const DataType type : {DataType::kInt8, DataType::kInt16}) {
    const Graph graph = RandomLayers(type, 300, 7);
    Runner runner(Compile(graph), PrepareOptions{backends});
    const auto inputs = SeededInputs(runner.model(), 0);
    CHECK(Invoke(runner, inputs) == RunGraph(graph, inputs));
  }
}

TEST_CASE("plain integers are clamped without floating point") {
  const auto clamped = [](float low, float high) {
    Graph graph;
    const TensorId x = AddInput(graph, {"x", DataType::kInt32, {3}});
    graph.outputs = {AddNode(graph, ops::kMaximum, {x, x}, {"y", DataType::kInt32},
                             {{ops::kClamp, Floats{low, high}}})};
    return Evaluate<int32_t>(graph, Ints{INT32_MIN, 5, INT32_MAX});
  };
  CHECK(clamped(-1.5F, 6) == Ints{-1, 5, 6});
  CHECK(clamped(0.25F, 0x1.8p30F) == Ints{0, 5, 3 << 29});
  CHECK(clamped(-INFINITY, 0x1p31F) == Ints{INT32_MIN, 5, INT32_MAX});
}

TEST_CASE("a header names only the kernels and types that its model needs") {
  const std::string header = ToCHeader(Compile(RandomLayers(DataType::kInt8, 2, 8)), "Wake word");
  CHECK_CONTAINS(header.c_str(),
                 "wake_word_kernels[] = {\n    &octavo_small_conv_v2,\n"
                 "    &octavo_small_depthwise_conv_v2,\n};");
  CHECK_CONTAINS(header.c_str(), "#define WAKE_WORD_OCTAVO_TYPES 0x2\n");
}

TEST_CASE("a header fixes a batch, and needs a bound for a length") {
  CHECK_ERROR(ToCHeader(Compile(OpenSequenceModel(8)), "m"), "pass --dim steps=MAX");
  const std::string header = ToCHeader(Compile(OpenSequenceModel(8, {{"steps", 20}})), "m");
  CHECK_CONTAINS(header.c_str(), "int8 [1, steps, 1, 16]");
}

TEST_CASE("any names give valid C and C++") {
  const TemporaryFolder folder;
  Graph graph = RandomLayers(DataType::kInt8, 1, 9);
  graph[graph.inputs[0]].name = "*/ #error\n#error ?\?/\n/* \\";
  graph[graph.outputs[0]].name = "\xFF\xE2\x80\xAE*\\\n/";
  std::string source;
  for (const auto& [stem, prefix] : {std::pair("int", "int"),
                                     {"9 lives.v2", "model_9_lives_v2"},
                                     {"__\xC3\xA9", "model"},
                                     {"octavo", "model_octavo"}}) {
    const auto target = FindTarget(stem[0] == 'i' ? "cortex-m4" : "");
    WriteModel(Compile(graph), folder / fmt::format("{}.h", stem), {}, target);
    source += fmt::format("#include \"{0}.h\"\nconst void* use_{1} = &{1}_config;\n", stem, prefix);
  }
  WriteFile(folder / "use.c", std::as_bytes(std::span(source)));
  for (const char* language : {"-x c -std=c99", "-x c++ -std=c++11"}) {
    const ShellResult result =
        Shell(folder.path(),
              fmt::format("c++ {} -Wall -Wextra -pedantic -Werror -fsyntax-only -I{} use.c",
                          language, Quoted(SourcePath("runtime/include"))));
    CHECK_MESSAGE(result.succeeded, result.output);
  }
}

}  // namespace
}  // namespace octavo::testing
