// A model with open shapes against the same model fixed at some extents, on random graphs.

#include <random>

#include "formats/read_model.h"
#include "formats/tflite/export.h"
#include "formats/tflite/import.h"
#include "graph/ir/values.h"
#include "support/error.h"
#include "tests/support/quantizing.h"
#include "tests/support/random_graph.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

constexpr char kWeights[] = "extends = 'weights'";

// How many models each of the conditional checks got to see.
struct Coverage {
  int all_integer = 0;
  int exported = 0;
};

// They grow and shrink, so that one interpreter both plans again and binds again.
std::vector<Ints> SomeExtents(uint32_t seed) {
  std::mt19937 random(seed);
  const auto up_to = [&](int most) { return static_cast<int32_t>(1 + random() % most); };
  return {{up_to(3), up_to(12), up_to(12)}, {1, 1, 1}, {2, up_to(24), up_to(24)}, {1, up_to(9), 2}};
}

std::vector<Bytes> InputFor(const Graph& fixed) {
  return {ToBytes(MemorySamples(fixed, 1, 5).values[0][0])};
}

void CheckClose(const std::vector<Bytes>& expected, const std::vector<Bytes>& found) {
  REQUIRE(expected.size() == found.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    REQUIRE(expected[i].size() == found[i].size());
    Deviation deviation;
    deviation.Add(FromBytes<float>(expected[i]), FromBytes<float>(found[i]));
    CHECK((deviation.sqnr_db() >= 70 || deviation.max_abs_error() < 3e-4));
  }
}

std::vector<Bytes> RunAt(Runner& runner, const Graph& fixed) {
  runner.ResizeInputs({&fixed[fixed.inputs[0]].shape, 1});
  std::vector<Bytes> outputs = Invoke(runner, InputFor(fixed));
  for (size_t i = 0; i < fixed.outputs.size(); ++i)
    CHECK(runner.model().tensor(runner.model().outputs()[i]).shape ==
          fixed[fixed.outputs[i]].shape);
  return outputs;
}

// The passes and the exporter saw other extents than these.
void CheckFloat(const Graph& graph, const std::vector<Ints>& extents, Coverage& coverage) {
  std::vector<OwnedModel> models = {CompileSimplified(graph)};
  Bytes file;
  if (ErrorOf([&] { file = ExportTflite(graph); }) == "no error") {
    models.push_back(ReadModel({"exported.tflite", file, {}}));
    ++coverage.exported;
  }
  for (const OwnedModel& model : models) {
    Runner runner(model);
    for (Ints some : extents) {
      if (runner.shapes().FindAxis("batch") < 0) some[0] = 1;
      const Graph fixed = FixedAt(graph, some);
      CheckClose(RunGraph(fixed, InputFor(fixed)), RunAt(runner, fixed));
    }
  }
}

void CheckRecipe(const Graph& graph, const std::vector<Ints>& extents, std::string_view recipe,
                 Coverage& coverage) {
  MemorySamples samples(graph, 0, 0);
  for (const Ints& some : {Ints{1, 4, 7}, Ints{1, 9, 3}, Ints{1, 6, 6}}) samples.Add(graph, some);
  const QuantizeResult result = QuantizeBy(graph, recipe, &samples);
  const OwnedModel model = Compile(result.graph);
  CHECK(std::ranges::equal(Compile(ToGraph(*model)).bytes(), model.bytes()));
  const bool all_integer = result.float_nodes.empty() && recipe != kWeights;
  coverage.all_integer += all_integer ? 1 : 0;
  for (const BackendChoice& backend : BackendChoices()) {
    if (backend.unavailable != nullptr) continue;
    INFO(std::string(backend.name));
    const PrepareOptions options{.backends = backend.chain, .threads = 2, .min_parallel_macs = 0};
    Runner open(model, options);
    for (const Ints& some : extents) {
      const Graph fixed = FixedAt(result.graph, some);
      Runner same(Compile(fixed), options);
      const std::vector<Bytes> found = RunAt(open, fixed);
      if (recipe == kWeights) {
        CheckClose(Invoke(same, InputFor(fixed)), found);
      } else {
        CHECK(found ==
              (all_integer ? RunGraph(fixed, InputFor(fixed)) : Invoke(same, InputFor(fixed))));
      }
    }
  }
}

void CheckSeeds(uint32_t first, int count) {
  Coverage coverage;
  for (uint32_t seed = first; seed < first + count; ++seed) {
    const Graph graph = RandomOpenGraph(seed);
    INFO("seed ", seed, ": ", OperatorsOf(graph));
    const std::vector<Ints> extents = SomeExtents(seed);
    CHECK_NOTHROW(CheckFloat(graph, extents, coverage));
    CHECK_NOTHROW(CheckRecipe(graph, extents, kWeights, coverage));
    for (const char* recipe : kRandomGraphRecipes) {
      INFO("recipe ", std::string(recipe));
      CHECK_NOTHROW(CheckRecipe(graph, extents, recipe, coverage));
    }
  }
  CHECK(coverage.all_integer > 2 * count);
  CHECK(coverage.exported > count / 3);
}

TEST_CASE("open shapes give the results of fixed ones on random graphs") { CheckSeeds(0, 60); }

TEST_CASE("open shapes do on many more" * doctest::test_suite("full")) { CheckSeeds(60, 1500); }

}  // namespace
}  // namespace octavo::testing
