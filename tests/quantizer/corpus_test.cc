// Quantizing and exporting the shared models.

#include <cmath>
#include <numeric>

#include "data/dataset.h"
#include "data/labels.h"
#include "formats/read_model.h"
#include "formats/tflite/export.h"
#include "formats/tflite/import.h"
#include "graph/ir/summary.h"
#include "quantizer/pipeline/verified.h"
#include "support/error.h"
#include "tests/cases/manifest.h"
#include "tests/support/quantizing.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

// The first half of the samples, and the second. Neighbours are often alike, or follow in time.
std::pair<SampleSubset, SampleSubset> Halves(const Samples& all) {
  std::vector<size_t> order(all.size());
  std::iota(order.begin(), order.end(), 0);
  const auto middle = order.begin() + (std::ssize(order) + 1) / 2;
  return {SampleSubset(all, {order.begin(), middle}), SampleSubset(all, {middle, order.end()})};
}

// As `octavo quantize` and then `octavo verify` on the evaluation data. A task without any is
// calibrated on half of its samples, and judged on the rest.
Verification QuantizeCorpusModel(const std::string& name, const std::string& task,
                                 const std::string& recipe,
                                 std::optional<double> search_for_db = {}) {
  const Graph graph = ReadGraph(
      SharedPath("corpus/models/" + name + (name.ends_with(".onnx") ? "" : "_float.tflite")));
  const OwnedModel model = CompileSimplified(graph);
  const auto data = [&](const char* part) {
    return SharedPath("corpus/data/" + task + part + ".npy");
  };
  const auto calibration = OpenSamples(data(".calibration"), *model);
  const bool has_evaluation = std::filesystem::exists(data(".eval"));
  const auto [seen, unseen] = Halves(*calibration);
  QuantizeTask job{.recipe = LoadRecipe(recipe == "auto" ? "int8" : recipe),
                   .quantize = {.calibration = {has_evaluation ? calibration.get() : &seen}},
                   .verify = {.limits = {.min_sqnr = search_for_db}, .layer_samples = 0}};
  if (recipe == "auto") job.search.emplace();
  const VerifiedModel result = QuantizeAndVerify(graph, model, std::move(job));
  if (recipe == "dynamic") CHECK(IntegerShare(*result.model) == 1);
  for (int i = 0; recipe.starts_with("int") && i < result.model->node_count(); ++i)
    CHECK(ComputeType(result.model->node(i)) != DataType::kFloat32);
  if (recipe == "auto" && !search_for_db) CHECK(result.search->widened.empty());
  if (!has_evaluation) return Verify(model, result.model, unseen, {.layer_samples = 0});
  const auto samples = OpenSamples(data(".eval"), *model);
  return Verify(model, result.model, *samples,
                {.labels = ReadLabels(data(".labels"), ClassLayout(*model), samples->size()),
                 .layer_samples = 0});
}

double PointsLost(const Verification& verification) {
  const auto samples = static_cast<double>(verification.samples);
  return 100 *
         std::round(samples * (*verification.first_accuracy - *verification.second_accuracy)) /
         samples;
}

TEST_CASE("int8 beats TensorFlow's converter by 3 dB on each model and 5 on average") {
  SKIP_WITHOUT_SHARED();
  const std::tuple<const char*, const char*, double> converters[] = {
      {"resnet8", "cifar10", 22.7},
      {"resnet8_large", "cifar10", 24.7},
      {"vww", "vww", 31.3},
      {"kws", "kws", 28.0},
      {"anomaly", "anomaly", 41.9}};
  double total = 0;
  for (const auto& [name, task, theirs] : converters) {
    const Verification verification = QuantizeCorpusModel(name, task, "int8");
    CHECK_MESSAGE(WorstSqnr(verification) >= theirs + 3, std::string(name));
    if (verification.first_accuracy)
      CHECK_MESSAGE(PointsLost(verification) <= 1, std::string(name));
    total += WorstSqnr(verification) - theirs;
  }
  CHECK(total >= 25);
}

TEST_CASE("the default widens nothing in the small models, and beats release 0.1.0 by 1.5 dB") {
  SKIP_WITHOUT_SHARED();
  const std::tuple<const char*, const char*, double> released[] = {
      {"resnet8", "cifar10", 31.1},
      {"resnet8_large", "cifar10", 31.4},
      {"vww", "vww", 36.3},
      {"kws", "kws", 34.1},
      {"mnist_cnn_onnx.onnx", "mnist", 37.7},
      {"mnist_lstm", "mnist", 42.2}};
  double gain = 0;
  for (const auto& [name, task, before] : released)
    gain += WorstSqnr(QuantizeCorpusModel(name, task, "auto")) - before;
  CHECK(gain / std::size(released) >= 1.5);
}

TEST_CASE("every other recipe works on the corpus") {
  SKIP_WITHOUT_SHARED();
  for (const std::string recipe : {"int16", "dynamic", "weights", "int4"}) {
    for (const std::string name : {"resnet8", "kws", "vww", "anomaly", "wakeword"}) {
      const Verification verification =
          QuantizeCorpusModel(name, name == "resnet8" ? "cifar10" : name, recipe);
      if (recipe != "int4")
        CHECK_MESSAGE(WorstSqnr(verification) >= (recipe == "dynamic" ? 20 : 26), name, " under ",
                      recipe);
      if (recipe == "int4" && name == "resnet8") CHECK(PointsLost(verification) <= 1.5);
    }
  }
}

TEST_CASE("auto's 35 dB on resnet8 holds on other samples" * doctest::test_suite("full")) {
  SKIP_WITHOUT_SHARED();
  CHECK(WorstSqnr(QuantizeCorpusModel("resnet8", "cifar10", "auto", 35)) >= 35);
}

TEST_CASE("the int8 mnist_lstm loses at most 0.2 points") {
  SKIP_WITHOUT_SHARED();
  CHECK(PointsLost(QuantizeCorpusModel("mnist_lstm", "mnist", "int8")) <= 0.2);
}

TEST_CASE("the same samples give the same file with any number of threads") {
  SKIP_WITHOUT_SHARED();
  const Graph graph = ReadGraph(SharedPath("corpus/models/vww_float.tflite"));
  const auto samples = OpenSamples(SharedPath("corpus/data/vww.calibration.npy"), *Compile(graph));
  const auto with = [&](int threads) {
    return Compile(
        Quantize(graph, {}, {.calibration = {.samples = samples.get(), .threads = threads}}).graph);
  };
  CHECK(std::ranges::equal(with(1).bytes(), with(3).bytes()));
}

TEST_CASE("every float operator quantizes under every recipe, and runs") {
  SKIP_WITHOUT_SHARED();
  for (const Case& test : OperatorCases()) {
    if (test.kind != "float" && test.kind != "hybrid") continue;
    const Graph graph = ReadGraph(test.model);
    const OwnedModel model = Compile(graph);
    const auto samples = OpenSamples(test.arrays + ".inputs.npz", *model);
    for (const BuiltInRecipe& recipe : BuiltInRecipes()) {
      double sqnr = 0;
      const std::string error = ErrorOf([&] {
        sqnr = WorstSqnr(Verify(
            model,
            Compile(
                Quantize(graph, LoadRecipe(recipe.name), {.calibration = {samples.get()}}).graph),
            *samples, {}));
      });
      CHECK_MESSAGE((error == "no error" && sqnr > (recipe.name == "int4" ? 6 : 15)),
                    fmt::format("{} under {}: {:.1f} dB, {}", test.name, recipe.name, sqnr, error));
    }
  }
}

TEST_CASE("an exported model reads back with the same names and results, or is refused by name") {
  SKIP_WITHOUT_SHARED();
  std::vector<Case> cases = OperatorCases();
  for (const Case& test : CorpusCases()) {
    if (test.model.extension() == ".tflite") cases.push_back(test);
  }
  size_t refused = 0;
  for (const Case& test : cases) {
    CAPTURE(test.name);
    const OwnedModel model = ReadModel(test.model);
    Bytes file;
    if (const std::string error = ErrorOf([&] { file = ExportTflite(ToGraph(*model)); });
        file.empty()) {
      CHECK_CONTAINS(error.c_str(), "TensorFlow Lite cannot express '");
      ++refused;
      continue;
    }
    const bool spelled = !WarnOfSpelledNodes(ToGraph(*model), TfliteRuntime::kLite).empty();
    CHECK((spelled || test.name.find("quirk") == std::string::npos));
    const OwnedModel again = Compile(ImportTflite(AlignedBuffer(file)));
    const Verification verification =
        Verify(model, again, *OpenSamples(test.arrays + ".inputs.npz", *model),
               {.streaming = {test.stream}, .layer_samples = 0});
    const double exact = test.tolerance == 0 ? Deviation::kLimitDb : 100;
    constexpr double kUnrolledDb = 35;  // As docs/recurrent.md has it for an LSTM's two forms.
    CHECK(WorstSqnr(verification) >= (spelled ? kUnrolledDb : exact));
    for (size_t i = 0; i < model->outputs().size(); ++i)
      CHECK(verification.outputs[i].name == again->tensor(again->outputs()[i]).name);
    for (size_t i = 0; i < model->inputs().size(); ++i) {
      CHECK(std::string(model->tensor(model->inputs()[i]).name) ==
            again->tensor(again->inputs()[i]).name);
    }
  }
  CHECK(refused <= 2);
}

}  // namespace
}  // namespace octavo::testing
