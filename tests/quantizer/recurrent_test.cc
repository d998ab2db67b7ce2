#include "tests/support/recurrent.h"

#include <cmath>

#include "graph/ir/summary.h"
#include "graph/recurrent/build.h"
#include "graph/recurrent/expand.h"
#include "support/error.h"
#include "tests/support/quantizing.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

TEST_CASE("a float cell with the attributes of an integer one is refused") {
  Graph graph = Recurrent(0, 2, 1, 4);
  std::ranges::find(graph.nodes, &ops::kLstm, &Node::op)
      ->attributes.Set(ops::kInnerScales, Floats(5, 1));
  CHECK_ERROR(Compile(graph), "'inner_scales' is only for integer data");
}

TEST_CASE("each variant agrees with its decomposition, and quantizes") {
  for (int variant = 0; variant < kVariants; ++variant) {
    CAPTURE(variant);
    const Graph graph = Recurrent(variant, 12, 2, 20);
    const MemorySamples calibration(graph, 24, 1);
    const MemorySamples fresh(graph, 8, 2);
    Graph expanded = graph;
    ExpandRecurrent(expanded);
    CHECK(WorstSqnr(Compare(expanded, graph, fresh, {.run = {"reference"}, .layer_samples = 0})) >
          110);
    for (const auto& [recipe, limit, agreement] :
         {std::tuple("", 25, (variant & kProjected) != 0 ? 35 : 42),
          {"extends = 'int16'", 30, 60},
          {"recurrent_per_channel = true\nwide_hidden = true", 25, 42}}) {
      const QuantizeResult fused = QuantizeBy(graph, recipe, &calibration);
      CHECK(OperatorsOf(fused.graph) ==
            fmt::format("quantize {} dequantize", variant >= kGru ? "gru" : "lstm"));
      CHECK(WorstSqnr(Compare(graph, fused.graph, fresh)) >= limit);
      const QuantizeResult unfused =
          QuantizeBy(graph, std::string(recipe) + "\nfuse_recurrent = false", &calibration);
      CHECK(unfused.float_nodes.empty());
      CHECK(WorstSqnr(Compare(fused.graph, unfused.graph, fresh, {.layer_samples = 0})) >=
            agreement);
    }
  }
}

BACKEND_TEST_CASE("fused recurrent kernels give the reference's bits") {
  for (int variant = 0; variant < kVariants; ++variant) {
    const int32_t cells = std::array{5, 16, 33, 70}[variant / 2 % 4] + (variant >= kGru ? 30 : 0);
    const Graph graph = Recurrent(variant, 7, 1 + variant % 3, cells, State::kLinked);
    const MemorySamples calibration(graph, 4, 1);
    const MemorySamples wild(graph, 3, 2, -6, 6);
    for (const char* recipe : {"activations = 'float'\nweight_bits = 32", "extends = 'weights'", "",
                               "extends = 'int16'", "extends = 'int4'", "wide_hidden = true"}) {
      CAPTURE(variant);
      CAPTURE(std::string(recipe));
      const OwnedModel model = Compile(QuantizeBy(graph, recipe, &calibration).graph);
      Runner runners[] = {Runner(model, RunOptions{"reference"}),
                          Runner(model, RunOptions{backend.name})};
      for (const std::vector<Floats>& sample : wild.values) {
        std::vector<Bytes> inputs;
        for (const Floats& values : sample) inputs.push_back(ToBytes(values));
        const auto expected = Invoke(runners[0], inputs);
        const auto found = Invoke(runners[1], inputs);
        Deviation deviation;
        for (size_t i = 0; i < found.size(); ++i)
          deviation.Add(FromBytes<float>(expected[i]), FromBytes<float>(found[i]));
        CHECK(deviation.max_abs_error() <= (model->node_count() == 1 ? 1e-4 : 0));
      }
      for (const Step& step : runners[1].prepared().steps()) {
        if (std::string_view(backend.name).starts_with("avx") &&
            Macs(model->node(step.first_node)) > 0)
          CHECK(step.backend == backend.chain[0]);
      }
    }
  }
}

// Its matrix is taken in pieces, from each end in turn.
BACKEND_TEST_CASE("a large cell gives the reference's bits with any thread count") {
  const Graph graph = Recurrent(0, 4, 1, 275);
  const MemorySamples samples(graph, 1, 1);
  const OwnedModel model =
      Compile(QuantizeBy(graph, "compensated_rounding = false", &samples).graph);
  const std::vector<Bytes> inputs = {ToBytes(samples.values[0][0])};
  Runner reference(model, RunOptions{"reference"});
  for (const int threads : {1, 2, 3}) {
    Runner runner(
        model,
        PrepareOptions{.backends = backend.chain, .threads = threads, .min_parallel_macs = 0});
    CHECK(Invoke(runner, inputs) == Invoke(reference, inputs));
  }
}

TEST_CASE("over 10,000 streamed steps the error does not grow") {
  for (const int variant : {0, kGru}) {
    for (const State state : {State::kInside, State::kLinked}) {
      const Graph graph = Recurrent(variant, 1, 1, 16, state);
      Streaming stream{true};
      if (state == State::kLinked)
        stream.links = variant == kGru ? std::vector<StateLink>{{1, 1}}
                                       : std::vector<StateLink>{{1, 1}, {2, 2}};
      const MemorySamples calibration(graph, 500, 1);
      const Graph quantized = Quantize(graph, {}, {.calibration = {&calibration, stream}}).graph;
      const auto periods =
          Compare(graph, quantized, MemorySamples(graph, 10'000, 2), {.streaming = stream})
              .outputs[0]
              .over_time;
      // A rare value beyond the calibrated range dents one period. Drift would lower all late ones.
      const auto best = [](std::span<const Deviation> some) {
        return std::ranges::max(some, {}, &Deviation::sqnr_db).sqnr_db();
      };
      CHECK(periods.back().sqnr_db() > 28);
      CHECK(best(std::span(periods).last(3)) > best(std::span(periods).first(3)) - 1);
    }
  }
}

TEST_CASE("the layer table shows a fused node's gates as its expansion has them") {
  for (const int variant : {0, kCoupled | kProjected, kGru, kGru + 1}) {
    CAPTURE(variant);
    const Graph graph = Recurrent(variant, 6, 2, 8, State::kLinked);
    const MemorySamples samples(graph, 8, 1);
    const auto layers = [&](const char* recipe) {
      return Compare(graph, QuantizeBy(graph, recipe, &samples).graph, samples).layers;
    };
    const std::vector<LayerResult> expanded = layers("extends = 'int16'\nfuse_recurrent = false");
    int inner = 0;
    const std::vector<LayerResult> fused = layers("extends = 'int16'");
    for (const LayerResult& layer : fused) {
      CHECK(std::ranges::count(fused, layer.name, &LayerResult::name) == 1);
      const auto twin = std::ranges::find(expanded, layer.name, &LayerResult::name);
      if (!layer.name.starts_with("rnn/") || twin == expanded.end()) continue;
      CAPTURE(layer.name);
      ++inner;
      CHECK(std::abs(layer.total.sqnr_db() - twin->total.sqnr_db()) < 1);
      if (layer.name == "rnn/cell") continue;  // Expanded, its last step has the output's name.
      CHECK(layer.seen.min == doctest::Approx(twin->seen.min).epsilon(1e-4));
      CHECK(layer.seen.max == doctest::Approx(twin->seen.max).epsilon(1e-4));
    }
    CHECK(inner == 5);
  }
}

TEST_CASE("a rule for the operator may expand a recurrent node, which keeps int8 ends") {
  const Graph graph = Recurrent(0, 4, 1, 8);
  const MemorySamples samples(graph, 8, 1);
  const QuantizeResult result =
      QuantizeBy(graph, "[[rule]]\noperators = 'lstm'\nfuse_recurrent = false", &samples);
  CHECK(result.warnings.empty());
  const std::vector<LayerResult> layers = Compare(graph, result.graph, samples).layers;
  for (const auto& [name, type] : {std::pair("rnn/input", DataType::kInt8),
                                   {"rnn/result", DataType::kInt8},
                                   {"rnn/cell", DataType::kInt16}}) {
    const auto layer = std::ranges::find(layers, name, &LayerResult::name);
    REQUIRE(layer != layers.end());
    CHECK(layer->type == type);
  }
}

TEST_CASE("the layer table does not take a converted state for one of the node's results") {
  const Graph graph = Recurrent(0, 6, 1, 8, State::kInside);
  const MemorySamples samples(graph, 8, 1);
  for (const char* recipe :
       {"ignore = ['rnn']", "[[rule]]\nnames = 'rnn'\nactivations = 'int16'"}) {
    const Graph quantized = QuantizeBy(graph, recipe, &samples).graph;
    const std::vector<LayerResult> layers = Compare(graph, quantized, samples).layers;
    CHECK(layers.size() >= 6);
    for (const LayerResult& layer : layers) CHECK_MESSAGE(layer.own.sqnr_db() > 30, layer.name);
  }
}

TEST_CASE("recipes and the layer table address inner tensors by name") {
  const Graph graph = Recurrent(0, 4, 1, 8);
  const MemorySamples samples(graph, 8, 1);
  const QuantizeResult ranged =
      QuantizeBy(graph, "[[rule]]\nnames = 'rnn/cell'\nrange = [-16, 16]", &samples);
  CHECK(ranged.warnings.empty());
  CHECK(ranged.graph[ranged.graph.nodes[1].outputs[2]].quantization.scales[0] == 0x1p-11F);
  const QuantizeResult expanded =
      QuantizeBy(graph, "[[rule]]\nnames = 'rnn/forget_gate'\nactivations = 'float'", &samples);
  CHECK_CONTAINS(expanded.warnings.at(0), "stays expanded");
  CHECK(expanded.float_nodes.size() == 4);
  CHECK(std::ranges::count(Compare(graph, expanded.graph, samples).layers, "rnn/cell",
                           &LayerResult::name) == 1);
}

}  // namespace
}  // namespace octavo::testing
