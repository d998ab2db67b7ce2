#include "formats/tflite/export.h"
#include "formats/tflite/import.h"
#include "tests/support/quantizing.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

Graph ThreeLayers() {
  Net net;
  return net.Finish(
      {net.Add(ops::kSoftmax, {net.Dense(net.Relu(net.Dense(net.Input({1, 16}), 12)), 4)})});
}

TEST_CASE("a recipe extends another, and overrides come last") {
  const std::vector<std::string> overrides = {"weight_bits=4", "ignore=softmax,add",
                                              "input_range=0,255", "estimator = percentile"};
  const Recipe recipe = ParseRecipe(
      "extends = 'int16'\nweight_bits = 8\n[[rule]]\nnames = 'a*'\nactivations = 'float'", "r.toml",
      overrides);
  CHECK(recipe.defaults.activations == Precision::kInt16);
  CHECK(recipe.defaults.weight_bits == 4);
  CHECK(recipe.defaults.estimator == Estimator::kPercentile);
  CHECK(recipe.input_range.at("*") == Range{0, 255});
  CHECK(SettingsFor(recipe, "conv", "abc").activations == Precision::kFloat);
  CHECK(SettingsFor(recipe, "conv", "bca").activations == Precision::kInt16);
  CHECK(IsIgnored(recipe, "add", "x"));
  CHECK(ToToml(ParseRecipe(ToToml(recipe), "again")) == ToToml(recipe));
}

TEST_CASE("a recipe with a negative zero reads back as it is written") {
  const std::string written =
      ToToml(ParseRecipe("validation_split = -0.0\ninput_range = { x = [-1e-60, 0.1] }", "r"));
  CHECK_CONTAINS(written, "[0, 0.1]");
  CHECK(ToToml(ParseRecipe(written, "again")) == written);
}

TEST_CASE("a faulty recipe gets its line and the nearest key") {
  CHECK_ERROR(ParseRecipe("\nweight_bit = 4", "r.toml"),
              "r.toml:2: unknown key 'weight_bit'; did you mean 'weight_bits'?");
  CHECK_ERROR(ParseRecipe("[[rule]]\nio = 'int8'", "r.toml"),
              "r.toml:2: key 'io' is for the whole recipe");
  CHECK_ERROR(ParseRecipe("input_range = [0]", "r.toml"), "both a minimum and a maximum");
  CHECK_ERROR(ParseRecipe("fallback_range = { max = 6 }", "r.toml"),
              "both a minimum and a maximum");
  CHECK_ERROR(ParseRecipe("range = [2, 1]", "r.toml"), "minimum below its maximum");
  CHECK_ERROR(ParseRecipe("activations = \xE2\x80\x9Cint8\xE2\x80\x9D", "r.toml"), "plain quotes");
  CHECK_ERROR(LoadRecipe("int9"), "neither a file nor a built-in recipe");
}

TEST_CASE("a recipe reads the same however it was saved") {
  const std::string expected = ToToml(ParseRecipe("weight_bits = 4\nio = 'int8'\n", "r"));
  std::string wide = "\xFF\xFE";
  for (const char letter : std::string_view("weight_bits = 4\r\nio = 'int8'\r\n"))
    wide += {letter, '\0'};
  for (const std::string& text : {wide, std::string("\xEF\xBB\xBFweight_bits = 4\r\nio = \"INT8\""),
                                  std::string("weight_bits=4\rio='int8'")}) {
    CHECK(ToToml(ParseRecipe(text, "r")) == expected);
  }
}

TEST_CASE("rules and the ignore list choose each node's type") {
  const Graph graph = ThreeLayers();
  const MemorySamples samples(graph, 32, 1);
  CHECK(OperatorsOf(QuantizeBy(graph, "", &samples).graph) ==
        "quantize fully_connected fully_connected softmax dequantize");
  const QuantizeResult ignored = QuantizeBy(graph, "ignore = ['softmax']", &samples);
  CHECK(OperatorsOf(ignored.graph) ==
        "quantize fully_connected fully_connected dequantize softmax");
  CHECK(ignored.float_nodes.at(0).name == "softmax_3");
  const QuantizeResult mixed = QuantizeBy(
      graph, "[[rule]]\nnames = '*_2'\nactivations = 'int16'\n[[rule]]\nnames = 'absent'",
      &samples);
  CHECK(OperatorsOf(mixed.graph) ==
        "quantize fully_connected requantize fully_connected requantize softmax dequantize");
  CHECK_CONTAINS(mixed.warnings.at(0), "test.toml:4 matches no node");
  CHECK(WorstSqnr(Compare(graph, mixed.graph, samples)) > 30);
  CHECK_CONTAINS(mixed.graph.metadata.at(kRecipeMetadataKey), "\"*_2\"");
}

TEST_CASE("a mix in which int8 feeds int16 exports with the same bits") {
  const Graph graph = ThreeLayers();
  const MemorySamples samples(graph, 32, 1);
  const Graph mixed =
      QuantizeBy(graph, "[[rule]]\nnames = '*_2'\nactivations = 'int16'", &samples).graph;
  const Graph again = ImportTflite(AlignedBuffer(ExportTflite(mixed)));
  CHECK(CountOf(again, ops::kCast) == 1);
  CHECK(Compare(mixed, again, samples).outputs[0].deviation.max_abs_error() == 0);
}

TEST_CASE("a key that has no effect gets a warning") {
  const Graph graph = ThreeLayers();
  const MemorySamples samples(graph, 8, 1);
  for (const auto& [recipe, key] :
       {std::pair("dynamic = true", "key 'dynamic'"),
        {"[[rule]]\nnames = '*_2'\ndynamic = true", "key 'dynamic'"},
        {"[[rule]]\noperators = 'softmax'\nrange = [0, 0.5]", "key 'range' has no effect on node"},
        {"percentile = 99", "key 'percentile'"},
        {"headroom = 4", "key 'headroom'"},
        {"extends = 'dynamic'\nestimator = 'minmax'", "key 'estimator'"}}) {
    CHECK_CONTAINS(QuantizeBy(graph, recipe, &samples).warnings.at(0), key);
  }
  for (const char* recipe : {"extends = 'dynamic'", "estimator = 'percentile'\npercentile = 99",
                             "extends = 'int16'\nheadroom = 4"}) {
    CHECK(QuantizeBy(graph, recipe, &samples).warnings.empty());
  }
}

TEST_CASE("a missing range gets advice that the recipe has not taken already") {
  const Graph graph = ThreeLayers();
  const MemorySamples samples(graph, 8, 1);
  CHECK_ERROR(QuantizeBy(graph, "extends = 'dynamic'\nio = 'int8'", &samples), "set input_range");
  CHECK_ERROR(QuantizeBy(graph, "extends = 'dynamic'\nactivations = 'int16'", &samples),
              "only int8 has ranges found at run time: set fallback_range");
  CHECK_ERROR(QuantizeBy(graph, "calibrate = false", &samples),
              "the recipe does not calibrate: set fallback_range");
}

TEST_CASE("a model that is integer already gets a warning, and keeps its recipe") {
  const Graph graph = ThreeLayers();
  const MemorySamples samples(graph, 8, 1);
  const Graph first = QuantizeBy(graph, "", &samples).graph;
  const QuantizeResult second = QuantizeBy(first, "extends = 'int4'", &samples);
  CHECK_CONTAINS(second.warnings.at(0), "quantized already, so the recipe changes nothing");
  CHECK(second.graph.metadata.at(kRecipeMetadataKey) == first.metadata.at(kRecipeMetadataKey));
  const Graph part = QuantizeBy(graph, "ignore = ['softmax']", &samples).graph;
  CHECK_CONTAINS(QuantizeBy(part, "", &samples).warnings.at(0), "2 of 5 nodes are quantized");
}

TEST_CASE("a recipe sets the type and range of inputs and outputs") {
  const Graph graph = ThreeLayers();
  const MemorySamples samples(graph, 32, 1);
  for (const std::string io : {"int8", "uint8", "int16"}) {
    const Graph quantized = QuantizeBy(graph, "io = '" + io + "'", &samples).graph;
    CHECK(Name(quantized[quantized.inputs[0]].type) == io);
    CHECK(Name(quantized[quantized.outputs[0]].type) == io);
    CHECK(quantized[quantized.inputs[0]].name == "x0");
    CHECK(quantized[quantized.outputs[0]].name == "softmax_3");
    CHECK(WorstSqnr(Compare(graph, quantized, samples)) > 30);
  }
  const Graph ranged = QuantizeBy(graph, "input_range = [0, 255]", &samples).graph;
  CHECK(ranged[ranged.inputs[0]].quantization == Quantization{{1}, {-128}});
  CHECK_ERROR(QuantizeBy(graph, "input_range = { image = [0, 1] }", &samples),
              "no such float input");
  CHECK_ERROR(QuantizeBy(graph, ""), "pass --calibration");
}

TEST_CASE("trained ranges need no samples, and beat calibrated ones") {
  Net net;
  const Graph graph = net.Finish(
      {net.FakeQuant(net.Dense(net.FakeQuant(net.Input({1, 8}), -1, 1), 4), -2.56F, 2.54F)});
  const MemorySamples samples(graph, 16, 1);
  for (const Samples* given :
       {static_cast<const Samples*>(nullptr), static_cast<const Samples*>(&samples)}) {
    const Graph quantized = QuantizeBy(graph, "", given).graph;
    REQUIRE(OperatorsOf(quantized) == "quantize fully_connected dequantize");
    CHECK(quantized[quantized.nodes[1].outputs[0]].quantization.scales[0] == doctest::Approx(0.02));
    CHECK(Compare(graph, quantized, samples).outputs[0].deviation.max_abs_error() < 0.0201);
  }
}

}  // namespace
}  // namespace octavo::testing
