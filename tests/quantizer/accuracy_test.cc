// Calibration, verification, and the faults that users report of other quantizers.

#include <cmath>
#include <set>

#include "graph/edit/layer.h"
#include "graph/lowering/lower.h"
#include "quantizer/calibration/estimators.h"
#include "support/error.h"
#include "tests/support/quantizing.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

Graph Perceptron() {
  Net net;
  return net.Finish(
      {net.Dense(net.Relu(net.Dense(net.Relu(net.Dense(net.Input({4, 24}), 32)), 32)), 8)});
}

double Sqnr(const Graph& graph, std::string_view recipe, const Samples& calibration) {
  return WorstSqnr(
      Compare(graph, QuantizeBy(graph, recipe, &calibration).graph, MemorySamples(graph, 64, 99)));
}

TEST_CASE("verify fails a model with one wrong scale, and names that layer") {
  const Graph graph = Perceptron();
  const MemorySamples samples(graph, 64, 1);
  Graph quantized = QuantizeBy(graph, "", &samples).graph;
  CHECK(Compare(graph, quantized, samples).passed());
  Node& layer = quantized.nodes[2];
  for (float& scale : quantized[layer.inputs[1]].quantization.scales) scale *= 2;
  Lower(quantized);
  const Verification verification = Compare(graph, quantized, samples);
  CHECK(!verification.passed());
  CHECK(verification.WorstLayers(1)[0]->name == layer.name);
  // The next layer inherits the error, and has little of its own.
  CHECK(verification.layers.back().total.sqnr_db() < 10);
  CHECK(verification.layers.back().own.sqnr_db() > 30);
}

TEST_CASE("what a later node flattens is neither error nor clipping") {
  for (const Operator* op : {&ops::kLogistic, &ops::kTanh, &ops::kClip}) {
    Net net;
    const TensorId sums =
        net.Add(ops::kFullyConnected, {net.Input({4, 8}), net.Random({8, 8}, -20, 20)});
    const TensorId both =
        net.Add(ops::kConcat, {sums, net.Dense(net.graph.inputs[0], 8)}, {{ops::kAxis, 1}});
    const Graph graph = net.Finish({op == &ops::kClip ? net.Relu(both) : net.Add(*op, {both})});
    const MemorySamples samples(graph, 64, 1);
    const Verification verification =
        Compare(graph, QuantizeBy(graph, "estimator = 'minmax'", &samples).graph, samples);
    const auto layer =
        std::ranges::find(verification.layers, graph.nodes[0].name, &LayerResult::name);
    REQUIRE(layer != verification.layers.end());
    CHECK(layer->range.min > -7);
    CHECK(layer->clipped == 0);
    CHECK(layer->own.sqnr_db() > 28);
  }
}

TEST_CASE("layers that share their weights still do, and keep their own biases") {
  Net net;
  const TensorId weights = net.Random({8, 8}, -0.5F, 0.5F);
  const TensorId first =
      net.Add(ops::kFullyConnected, {net.Input({6, 8}), weights, net.Random({8}, 1, 2)});
  const TensorId second =
      net.Add(ops::kFullyConnected, {net.Input({2, 8}), weights, net.Random({8}, -2, -1)});
  const Graph graph = net.Finish({first, second});
  const MemorySamples samples(graph, 32, 1);
  CHECK(Sqnr(graph, "", samples) > 35);
  std::set<TensorId> filters;
  for (const Node& node : QuantizeBy(graph, "", &samples).graph.nodes) {
    if (node.op == &ops::kFullyConnected) filters.insert(node.inputs[1]);
  }
  CHECK(filters.size() == 1);
}

TEST_CASE("a layer that reads a constant is quantized") {
  Net net;
  const TensorId computed = net.Add(ops::kTanh, {net.Input({8, 8})});
  const TensorId table = net.Dense(net.Random({1 << 17, 2}), 16);  // Too large to fold.
  const Graph graph = net.Finish({computed, table});
  CHECK(Sqnr(graph, "", MemorySamples(graph, 2, 1)) > 20);
}

TEST_CASE("each limit fails on its own") {
  const Graph graph = Perceptron();
  const MemorySamples samples(graph, 16, 1);
  const Graph quantized = QuantizeBy(graph, "", &samples).graph;
  CHECK_CONTAINS(Compare(graph, quantized, samples, {.limits = {.min_sqnr = 90}}).failures.at(0),
                 "below the limit of 90 dB");
  CHECK_CONTAINS(Compare(graph, quantized, samples, {.limits = {.max_error = 1e-6}}).failures.at(0),
                 "above the limit of 1e-06");
  CHECK_ERROR(Compare(graph, quantized, samples, {.limits = {.max_accuracy_drop = 1}}),
              "needs labels");
}

TEST_CASE("the bias of a channel with no weights to speak of survives") {
  for (const float weight : {0.0F, 1e-7F, 1e-20F}) {
    Net net;
    const Graph graph = net.Finish({net.Add(
        ops::kFullyConnected, {net.Input({1, 2}), net.Constant({2, 2}, {1, -1, weight, weight}),
                               net.Constant({2}, {0, 4.5F})})});
    const MemorySamples samples(graph, 32, 1);
    for (const char* recipe :
         {"", "extends = 'int16'", "extends = 'int4'", "extends = 'dynamic'"}) {
      CHECK(std::abs(
                Evaluate<float>(QuantizeBy(graph, recipe, &samples).graph, Floats{0.5F, 0.25F})[1] -
                4.5F) < 0.03F);
    }
  }
}

TEST_CASE("depthwise channels whose ranges differ 300-fold are equalized") {
  Net net;
  const Floats sizes = {300, 1, 1, 1, 5, 1, 1, 1};
  Floats inverses;
  for (const float size : sizes) inverses.push_back(1 / size);
  const TensorId wide = net.Relu(
      net.Add(ops::kMul, {net.Conv(net.Input({1, 6, 6, 4}), 8), net.Constant({8}, sizes)}));
  const Graph graph = net.Finish(
      {net.Add(ops::kMul, {net.Add(ops::kDepthwiseConv, {wide, net.Random({1, 3, 3, 8})}),
                           net.Constant({8}, inverses)})});
  const MemorySamples samples(graph, 64, 1);
  CHECK(Sqnr(graph, "equalize = false", samples) < 20);
  CHECK(Sqnr(graph, "", samples) > 33);
  CHECK(Sqnr(graph, "extends = 'dynamic'", samples) > 30);
}

TEST_CASE("compensated rounding and bias correction each help 4-bit weights") {
  const Graph graph = Perceptron();
  const MemorySamples samples(graph, 128, 1);
  const double nearest = Sqnr(
      graph, "weight_bits = 4\ncompensated_rounding = false\nbias_correction = false", samples);
  const double corrected = Sqnr(graph, "weight_bits = 4\ncompensated_rounding = false", samples);
  CHECK(corrected > nearest + 0.5);
  CHECK(Sqnr(graph, "weight_bits = 4", samples) > corrected + 0.5);
}

TEST_CASE("compensated rounding does not fit the noise of a deep, wide model") {
  Net net;
  TensorId x = net.Input({4, 128});
  for (int layer = 0; layer < 16; ++layer) x = net.Add(ops::kAdd, {x, net.Dense(x, 128)});
  const Graph graph = net.Finish({x});
  const MemorySamples samples(graph, 64, 1);
  CHECK(Sqnr(graph, "", samples) > Sqnr(graph, "compensated_rounding = false", samples));
}

TEST_CASE("faulty calibration data is left out, warned of, or refused") {
  const Graph graph = Perceptron();
  MemorySamples samples(graph, 64, 1);
  MemorySamples others = samples;
  others.values.erase(others.values.begin() + 17);
  samples.values[17][0][3] = 1e4;
  CHECK_CONTAINS(QuantizeBy(graph, "", &samples).warnings.at(0), "sample 17 is left out");
  CHECK(Sqnr(graph, "", samples) == Sqnr(graph, "", others));
  samples.values[17][0][3] = NAN;
  CHECK_ERROR(QuantizeBy(graph, "", &samples), "sample 17 gives tensor 'x0' a NaN");
  const MemorySamples zeros(graph, 8, 1, 0, 0);
  const MemorySamples constant(graph, 8, 1, 3, 3);
  CHECK_CONTAINS(QuantizeBy(graph, "", &zeros).warnings.at(0), "is all zero");
  CHECK_CONTAINS(QuantizeBy(graph, "", &constant).warnings.at(0), "is constant");
}

TEST_CASE("verify says when the input is clipped") {
  const Graph graph = Perceptron();
  const MemorySamples unit(graph, 16, 1, 0, 1);
  CHECK_CONTAINS(
      Compare(graph, QuantizeBy(graph, "", &unit).graph, MemorySamples(graph, 4, 2, 0, 255))
          .warnings.at(0),
      "input 'x0' is clipped");
}

TEST_CASE("a failed verify says when the input fills little of its range") {
  const Graph graph = Perceptron();
  const MemorySamples bytes(graph, 16, 1, 0, 255);
  const Graph quantized = QuantizeBy(graph, "", &bytes).graph;
  const Verification failed = Compare(graph, quantized, MemorySamples(graph, 16, 2, 0, 1));
  REQUIRE(!failed.passed());
  CHECK_CONTAINS(failed.warnings.at(0), "input 'x0' is coarsely rounded");
  CHECK(Compare(graph, quantized, MemorySamples(graph, 16, 2, 0, 255)).warnings.empty());
  VerifyOptions lenient;
  lenient.limits.min_sqnr = -100;
  const Verification passed =
      Compare(graph, quantized, MemorySamples(graph, 16, 2, 0, 25), lenient);
  REQUIRE(passed.passed());
  CHECK(passed.warnings.empty());
}

TEST_CASE("estimators clip a long tail, and histograms merge exactly") {
  Floats values = RandomFloats(200'000, 1, 1e-9F, 1);
  for (float& value : values) value = std::log(value) * std::log(value);
  Histogram whole;
  Histogram halves[2];
  whole.Add(values);
  halves[0].Add(std::span(values).first(10));
  halves[1].Add(std::span(values).subspan(10));
  halves[0].Merge(halves[1]);
  CHECK(halves[0].counts == whole.counts);
  const auto top = [&](Estimator estimator) {
    return EstimateRange(whole, {.range = {}, .estimator = estimator}).max;
  };
  CHECK(top(Estimator::kMinMax) == std::ranges::max(values));
  CHECK(top(Estimator::kPercentile) == doctest::Approx(std::pow(std::log(1e4), 2)).epsilon(0.1));
  for (const Estimator estimator : {Estimator::kLeastSquares, Estimator::kEntropy}) {
    CHECK(top(estimator) < top(Estimator::kMinMax));
    CHECK(top(estimator) > 20);
  }
  CHECK(EstimateRange(whole, {.activations = Precision::kInt16, .range = {}}).max ==
        2 * whole.range.max);
}

TEST_CASE("a very common value does not move the entropy estimator") {
  Floats values = RandomFloats(100'000, 1, 1e-3F, 1);
  for (float& value : values) value = -std::log(value);
  Histogram histogram;
  histogram.Add(values);
  const NodeSettings entropy{.range = {}, .estimator = Estimator::kEntropy};
  const float before = EstimateRange(histogram, entropy).max;
  for (const float common : {0.11F, 0.3F, 0.7F}) histogram.Add(Floats(50'000, common));
  CHECK(before > 6);
  CHECK(EstimateRange(histogram, entropy).max == doctest::Approx(before).epsilon(0.05));
}

TEST_CASE("small samples are calibrated in batches, with the same statistics") {
  Net net;
  const Graph open =
      net.Finish({net.Dense(net.Relu(net.Dense(net.OpenInput({1, 9}, {"batch"}), 20)), 3)});
  const Graph fixed = FixedAt(open, ExtentsOf(open));
  MemorySamples samples(open, 53, 1);
  size_t runs = 0;
  const Progress count = [&](std::string_view, size_t, size_t) { ++runs; };
  CHECK(std::ranges::equal(
      EncodeStatistics(Calibrate(open, {.samples = &samples, .progress = count})),
      EncodeStatistics(Calibrate(fixed, {&samples}))));
  CHECK(runs == 3);
  samples.values[30][0].assign(9, 3e38F);
  CHECK_ERROR(Calibrate(open, {&samples}), "calibration sample 30 gives");
}

TEST_CASE("saved statistics from parts give the model that all the samples do") {
  const Graph graph = Perceptron();
  const MemorySamples samples(graph, 6, 1);
  const Recipe recipe =
      ParseRecipe("equalize = false\ncompensated_rounding = false\nbias_correction = false", "r");
  Statistics merged;
  for (const std::vector<size_t>& part : {std::vector<size_t>{4, 5}, {0, 1, 2, 3}}) {
    const SampleSubset subset(samples, part);
    merged.Merge(DecodeStatistics(
        AlignedBuffer(EncodeStatistics(GatherStatistics(graph, recipe, {&subset}).statistics))
            .span()));
  }
  CHECK(std::ranges::equal(
      Compile(Quantize(graph, recipe, {.statistics = &merged}).graph).bytes(),
      Compile(Quantize(graph, recipe, {.calibration = {&samples}}).graph).bytes()));
  CHECK(Quantize(graph, recipe, {.statistics = &merged}).warnings.empty());
  const auto skipped = [&] { return Quantize(graph, {}, {.statistics = &merged}).warnings; };
  CHECK_CONTAINS(skipped().at(0), "equalization is skipped");
  CHECK_CONTAINS(skipped().at(1), "compensated rounding are skipped");
}

TEST_CASE("noise is uncertain when few samples hold it") {
  const auto uncertainty = [](const Floats& errors) {
    Deviation deviation;
    for (const float error : errors) deviation.Add(Floats{1}, Floats{1 + error});
    return deviation.noise_uncertainty();
  };
  CHECK(uncertainty({0, 0, 0, 0}) == 0);
  CHECK(uncertainty({1, -1, 1, -1}) == 0);
  CHECK(uncertainty({0, 2, 0, 2}) == doctest::Approx(0.5));
  CHECK(uncertainty({0, 0, 0, 3}) == doctest::Approx(std::sqrt(0.75)));
}

TEST_CASE("a residual stream whose channels differ 100-fold is equalized") {
  Net net;
  const Floats sizes = {100, 1, 1, 1, 1, 1, 1, 1};
  Floats inverses;
  for (const float size : sizes) inverses.push_back(1 / size);
  const TensorId x = net.Input({16, 8});
  const auto branch = [&] {
    return net.Add(ops::kMul, {net.Dense(x, 8), net.Constant({8}, sizes)});
  };
  const TensorId first = branch();
  const TensorId stream = net.Relu(net.Add(ops::kAdd, {first, branch()}));
  const Graph graph =
      net.Finish({net.Add(ops::kFullyConnected, {stream, net.Constant({1, 8}, inverses)})});
  const MemorySamples samples(graph, 64, 1);
  CHECK(Sqnr(graph, "", samples) > Sqnr(graph, "equalize = false", samples) + 6);
}

TEST_CASE("a layer wider than one block of the fit still gains from it") {
  Net net;
  const TensorId wide = net.Dense(net.Input({64, 16}), 1000);
  const Graph graph = net.Finish({net.Dense(net.Relu(wide), 16)});
  const MemorySamples samples(graph, 64, 1);
  CHECK(Sqnr(graph, "activations = 'float'", samples) >
        Sqnr(graph, "activations = 'float'\ncompensated_rounding = false", samples) + 3);
}

TEST_CASE("fitting brings no negative value into a logarithm") {
  Net net;
  const TensorId power =
      net.Add(ops::kExp, {net.Add(ops::kMul, {net.Input({4, 16}), net.Constant({}, {12})})});
  Floats bands(size_t{8} * 16);
  for (size_t band = 0; band < 8; ++band) {
    bands[band * 18] = 0.3F;
    bands[band * 18 + 1] = 1;
  }
  const Graph graph = net.Finish(
      {net.Add(ops::kLog, {net.Add(ops::kFullyConnected, {power, net.Constant({8, 16}, bands)})})});
  CHECK(Sqnr(graph, "activations = 'float'", MemorySamples(graph, 64, 1)) > 40);
}

TEST_CASE("a logistic's input keeps the range that the logistic's own type can use") {
  Net net;
  const TensorId sums =
      net.Add(ops::kFullyConnected, {net.Input({1, 1}), net.Constant({1, 1}, {20})});
  const Graph graph = net.Finish({net.Add(ops::kLogistic, {sums})});
  const MemorySamples samples(graph, 256, 1);
  const auto lowest = [&](const char* type) {
    const Graph quantized =
        QuantizeBy(graph, fmt::format("[[rule]]\noperators = 'logistic'\nactivations = '{}'", type),
                   &samples)
            .graph;
    return std::log(Evaluate<float>(quantized, Floats{-0.45F})[0]);
  };
  CHECK(lowest("int16") == doctest::Approx(-9).epsilon(0.03));
  CHECK(lowest("float") == doctest::Approx(-9).epsilon(0.02));
}

TEST_CASE("an ignored matrix product keeps its bias in float too") {
  Net net;
  const TensorId product =
      net.Add(ops::kMatMul, {net.Dense(net.Input({2, 8}), 8), net.Random({8, 4})});
  const Graph graph = net.Finish({net.Add(ops::kAdd, {product, net.Random({4})})});
  const MemorySamples samples(graph, 16, 1);
  for (const char* recipe : {"ignore = 'matmul_1'", "ignore = 'matmul'"}) {
    CHECK(OperatorsOf(QuantizeBy(graph, recipe, &samples).graph) ==
          "quantize fully_connected dequantize fully_connected");
  }
}

TEST_CASE("fitting to large rows does not swamp the small ones that a norm enlarges") {
  Net net;
  const TensorId rows = net.Dense(net.Input({1, 3, 32}), 32, {{ops::kKeepDims, true}});
  Graph graph;
  SUBCASE("layer norm") {
    graph = net.Finish({net.Add(ops::kLayerNorm, {rows, net.Random({32}), net.Random({32})},
                                {{ops::kEpsilon, 1e-5F}})});
  }
  SUBCASE("L2 norm") { graph = net.Finish({net.Add(ops::kL2Normalize, {rows})}); }
  const auto make = [&](uint32_t seed) {
    MemorySamples samples(graph, 64, seed, 0, 1);
    for (std::vector<Floats>& sample : samples.values) {
      for (float& value : std::span(sample[0]).last(64)) value *= 1000;
    }
    return samples;
  };
  const MemorySamples fitted = make(1);
  const Graph quantized = QuantizeBy(graph, "extends = 'weights'\ncalibrate = true", &fitted).graph;
  CHECK(WorstSqnr(Compare(graph, quantized, make(1000))) > 20);
}

TEST_CASE("a narrow part of a float input gets a scale of its own") {
  Net net;
  const TensorId packed = net.Input({1, 16});
  const auto layer = [&](int32_t first) {
    return net.Dense(
        net.Add(ops::kSlice, {packed}, {{ops::kRanges, Ints{0, 1, 1, first, first + 8, 1}}}), 8);
  };
  const Graph graph = net.Finish({layer(0), layer(8)});
  const auto make = [&](uint32_t seed) {
    MemorySamples samples(graph, 64, seed);
    for (std::vector<Floats>& sample : samples.values) {
      for (float& value : std::span(sample[0]).last(8)) value *= 100;
    }
    return samples;
  };
  const MemorySamples fitted = make(1);
  CHECK(WorstSqnr(Compare(graph, QuantizeBy(graph, "", &fitted).graph, make(1000))) > 30);
}

}  // namespace
}  // namespace octavo::testing
