// What the manual promises of any model, on random graphs.

#include <random>
#include <ranges>

#include "formats/read_model.h"
#include "formats/tflite/export.h"
#include "formats/tflite/import.h"
#include "formats/tflite/spell_out.h"
#include "graph/ir/values.h"
#include "support/error.h"
#include "tests/support/quantizing.h"
#include "tests/support/random_graph.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

// Floats agree up to rounding, which a few layers may enlarge.
constexpr double kRoundingDb = 70;

// How many quantized models each of the conditional checks got to see.
struct Coverage {
  int all_integer = 0;
  int exported = 0;
  int attention = 0;
  int row_scales = 0;
  int blocks = 0;
};

// An output of zeros has no signal to measure an error against, so that error must be small itself.
bool IsWithin(const Deviation& deviation, double decibels) {
  return deviation.sqnr_db() >= decibels ||
         deviation.max_abs_error() < std::pow(10, -decibels / 20);
}

bool Agree(const Graph& first, const Graph& second, const Samples& samples, double decibels) {
  return std::ranges::all_of(
      Compare(first, second, samples, {.layer_samples = 0}).outputs,
      [&](const OutputResult& output) { return IsWithin(output.deviation, decibels); });
}

// Nothing if TensorFlow Lite cannot express it.
std::optional<Graph> ThroughTflite(const Graph& graph) {
  Bytes file;
  try {
    file = ExportTflite(graph);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnsupported) throw;
    return {};
  }
  return ToGraph(*CompileSimplified(ImportTflite(AlignedBuffer(file))));
}

// TensorFlow Lite has the functions themselves, and not the short polynomials that stand for them.
Graph WithExactFunctions(Graph graph) {
  for (Node& node : graph.nodes) node.attributes.Erase(kFloat32Steps);
  return graph;
}

// Some 8-bit values round the other way once a node is spelt out.
void CheckSpeltOut(const Graph& source, const Graph& quantized, const Graph& spelled,
                   const Samples& samples) {
  constexpr double kOneStepDb = 25;
  const auto change = Compare(quantized, spelled, samples);
  for (const LayerResult& layer : change.layers) {
    if (layer.is_input) continue;  // Its row compares the float input with its codes.
    CHECK_MESSAGE(IsWithin(layer.own, kOneStepDb), layer.name, ": ", layer.own.sqnr_db(), " dB");
  }
  // Later layers may enlarge that as they do any rounding, but must not make the model worse.
  const auto is_near = [&](const auto& output) { return IsWithin(output.deviation, kOneStepDb); };
  if (std::ranges::all_of(change.outputs, is_near)) return;
  const auto before = Compare(source, quantized, samples, {.layer_samples = 0}).outputs;
  const auto after = Compare(source, spelled, samples, {.layer_samples = 0}).outputs;
  for (size_t i = 0; i < change.outputs.size(); ++i) {
    if (!is_near(change.outputs[i]))
      CHECK(after[i].deviation.sqnr_db() > before[i].deviation.sqnr_db() - 1);
  }
}

void CheckRecipe(const Graph& source, const MemorySamples& samples, std::string_view recipe,
                 Coverage& coverage) {
  const QuantizeResult result = QuantizeBy(source, fmt::format("extends = '{}'", recipe), &samples);
  const OwnedModel model = Compile(result.graph);
  const OwnedModel loaded{AlignedBuffer(model.bytes())};
  CHECK(std::ranges::equal(Compile(ToGraph(*loaded)).bytes(), model.bytes()));
  // Its 8-bit weights leave some 40 dB. Far less means a wrong rewrite, and not rounding.
  if (recipe == "int16" || recipe == "weights") CHECK(Agree(source, result.graph, samples, 20));

  const std::vector<Bytes> inputs = {ToBytes(samples.values[0][0])};
  const std::vector<Bytes> expected = RunGraph(result.graph, inputs);
  const bool all_integer = result.float_nodes.empty() && recipe != "weights";
  coverage.all_integer += all_integer ? 1 : 0;
  for (const BackendChoice& backend : BackendChoices()) {
    if (backend.unavailable != nullptr || !all_integer) continue;
    Runner runner(loaded,
                  PrepareOptions{.backends = backend.chain, .threads = 2, .min_parallel_macs = 0});
    CHECK_MESSAGE(Invoke(runner, inputs) == expected, std::string(backend.name));
  }

  const std::optional<Graph> exported = ThroughTflite(result.graph);
  if (!exported) return;
  ++coverage.exported;
  Graph spelled = result.graph;
  const bool changed = !SpellOut(spelled, TfliteRuntime::kLite).empty();
  if (changed) CheckSpeltOut(source, result.graph, spelled, samples);
  if (all_integer && !changed) {
    CHECK(RunGraph(*exported, inputs) == expected);
  } else {
    CHECK(Agree(WithExactFunctions(spelled), *exported, samples, kRoundingDb));
  }
}

void CheckSameBits(const Graph& graph, const MemorySamples& samples) {
  const std::vector<Bytes> inputs = {ToBytes(samples.values[0][0])};
  const auto run = [&](const BackendChoice& backend) {
    Runner runner(Compile(graph),
                  PrepareOptions{.backends = backend.chain, .threads = 2, .min_parallel_macs = 0});
    std::vector<Floats> outputs;  // As values, since a zero may have either sign.
    for (const Bytes& stored : Invoke(runner, inputs))
      outputs.push_back(ToReal(graph.View(graph.outputs[outputs.size()]), stored));
    return outputs;
  };
  const std::vector<Floats> expected = run(*FindBackend("reference"));
  for (const BackendChoice& backend : BackendChoices()) {
    if (backend.unavailable == nullptr)
      CHECK_MESSAGE(run(backend) == expected, std::string(backend.name));
  }
}

// Float nodes that a recipe asks for are strict, so any mix of types has one result.
void CheckMix(const Graph& source, const MemorySamples& samples, uint32_t seed) {
  std::mt19937 random(seed);
  std::string recipe = "float_ends = true\n";
  for (const Node& node : source.nodes) {
    constexpr const char* kTypes[] = {"", "activations = 'int16'", "activations = 'float'",
                                      "activations = 'float'\nweight_bits = 32",
                                      "row_scales = true"};
    recipe += fmt::format("[[rule]]\nnames = '{}'\n{}\n", node.name, kTypes[random() % 5]);
  }
  CheckSameBits(QuantizeBy(source, recipe, &samples).graph, samples);
}

// As the default recipe treats encoders and decoders.
void CheckRowScales(const Graph& source, const MemorySamples& samples, Coverage& coverage) {
  for (const int block : {0, 32}) {
    const std::string recipe = fmt::format("row_scales = true\nblock_size = {}", block);
    const Graph graph = QuantizeBy(source, recipe, &samples).graph;
    const auto has = [&](bool (QuantizationView::*is)() const) {
      return std::ranges::any_of(
          std::views::iota(0, static_cast<int>(graph.tensors.size())),
          [&](int i) { return (graph.View(TensorId{i}).quantization.*is)(); });
    };
    coverage.attention += CountOf(graph, ops::kAttention) > 0 ? 1 : 0;
    coverage.row_scales += has(&QuantizationView::per_row) ? 1 : 0;
    coverage.blocks +=
        has(&QuantizationView::per_block) || has(&QuantizationView::two_level) ? 1 : 0;
    CHECK(Agree(source, graph, samples, 10));
    CheckSameBits(graph, samples);
  }
}

void CheckSeeds(uint32_t first, int count) {
  Coverage coverage;
  for (uint32_t seed = first; seed < first + count; ++seed) {
    const Graph graph = RandomGraph(seed);
    INFO("seed ", seed, ": ", OperatorsOf(graph));
    const MemorySamples samples(graph, 6, seed);
    const OwnedModel simplified = CompileSimplified(graph);
    CHECK(Agree(graph, ToGraph(*simplified), samples, kRoundingDb));
    if (const std::optional<Graph> imported = ThroughTflite(graph))
      CHECK(Agree(graph, *imported, samples, kRoundingDb));
    CHECK_NOTHROW(CheckMix(graph, samples, seed));
    CHECK_NOTHROW(CheckRowScales(graph, samples, coverage));
    for (const BuiltInRecipe& recipe : BuiltInRecipes()) {
      INFO("recipe ", std::string(recipe.name));
      CHECK_NOTHROW(CheckRecipe(graph, samples, recipe.name, coverage));
    }
  }
  CHECK(coverage.all_integer > 3 * count);
  CHECK(coverage.exported > 2 * count);
  CHECK(coverage.attention > count / 4);
  CHECK(coverage.row_scales > count);
  CHECK(coverage.blocks > count / 8);
}

TEST_CASE("random graphs survive passes, recipes, saving, export and every back end") {
  CheckSeeds(0, 100);
}

TEST_CASE("many more random graphs do" * doctest::test_suite("full")) { CheckSeeds(100, 3000); }

}  // namespace
}  // namespace octavo::testing
