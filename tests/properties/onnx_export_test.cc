// Random graphs, written as .onnx and read back. tests/formats runs exports in ONNX Runtime.

#include "formats/onnx/export.h"
#include "formats/read_model.h"
#include "graph/edit/open_axes.h"
#include "quantizer/verify/deviation.h"
#include "support/error.h"
#include "tests/support/quantizing.h"
#include "tests/support/random_graph.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

constexpr int kSamples = 8;

// All outputs for all samples, in a row.
Floats Results(const OwnedModel& model, const Shape& shape, const MemorySamples& samples) {
  Runner runner(model);
  runner.ResizeInputs({&shape, 1});
  Floats results;
  for (int i = 0; i < kSamples; ++i) {
    for (const Bytes& output : Invoke(runner, {ToBytes(samples.values[i][0])}))
      std::ranges::copy(FromBytes<float>(output), std::back_inserter(results));
  }
  return results;
}

void CheckExports(const Graph& graph, const Ints& extents) {
  const Graph fixed = FixedAt(graph, extents);
  const Shape shape = fixed[fixed.inputs[0]].shape;
  MemorySamples samples(graph, extents.empty() ? kSamples : 0, 1);
  while (samples.size() < kSamples) samples.Add(graph, extents);
  const Floats expected = Results(Compile(graph), shape, samples);
  const auto deviation = [&](const OwnedModel& model) {
    const Floats found = Results(model, shape, samples);
    REQUIRE(found.size() == expected.size());
    Deviation result;
    result.Add(expected, found);
    return result;
  };
  const auto check = [&](const Graph& own, double least_db) {
    const Bytes file = ExportOnnx(own);
    const Deviation found = deviation(ReadModel({"exported.onnx", file, {}}));
    CHECK_MESSAGE((found.sqnr_db() >= least_db || found.max_abs_error() < 3e-4), found.sqnr_db(),
                  " dB, expected ", least_db);
  };
  check(graph, 70);
  std::vector<const char*> recipes = {"extends = 'weights'", "extends = 'symmetric'"};
  std::ranges::copy(kRandomGraphRecipes, std::back_inserter(recipes));
  for (const char* recipe : recipes) {
    INFO("recipe ", std::string(recipe));
    // Fitting would cancel our own rounding on these very samples, and not the export's.
    const std::string unfitted = "\nbias_correction = false\ncompensated_rounding = false";
    const Graph quantized = QuantizeBy(graph, recipe + unfitted, &samples).graph;
    // Outputs may be a few values, so one that rounds the other way can double the error. A fault
    // leaves far less than 30 dB.
    check(quantized, std::min(deviation(Compile(quantized)).sqnr_db() - 6, 30.0));
  }
}

void CheckSeeds(uint32_t first, int count) {
  for (uint32_t seed = first; seed < first + count; ++seed) {
    const Graph fixed = RandomGraph(seed);
    const Graph open = RandomOpenGraph(seed);
    INFO("seed ", seed, ": ", OperatorsOf(fixed), "; ", OperatorsOf(open));
    CHECK_NOTHROW(CheckExports(fixed, {}));
    CHECK_NOTHROW(CheckExports(open, {1, 7, 10}));
  }
}

TEST_CASE("random graphs come back from .onnx files") { CheckSeeds(0, 20); }

TEST_CASE("many more come back from them" * doctest::test_suite("full")) { CheckSeeds(20, 600); }

}  // namespace
}  // namespace octavo::testing
