// Whole runs of fine-tuning.

#include "quantizer/training/finetune.h"

#include <cmath>
#include <fstream>
#include <numeric>
#include <random>

#include "data/dataset.h"
#include "data/labels.h"
#include "formats/read_model.h"
#include "graph/edit/builder.h"
#include "graph/ir/check.h"
#include "graph/ir/values.h"
#include "graph/recurrent/build.h"
#include "graph/recurrent/expand.h"
#include "quantizer/gradients/tape.h"
#include "quantizer/training/simulation.h"
#include "runtime/ops/all.h"
#include "support/error.h"
#include "support/file.h"
#include "tests/support/graphs.h"
#include "tests/support/quantizing.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

using training::EpochReport;
using training::FineTuned;
using training::Settings;

struct Subject {
  explicit Subject(Graph source) : graph(std::move(source)), model(CompileSimplified(graph)) {}

  QuantizeTask Job(const Samples& samples, const char* recipe,
                   const std::vector<std::string>& overrides = {}) const {
    return {.recipe = LoadRecipe(recipe, overrides), .quantize = {{&samples}}};
  }
  FineTuned Tune(const QuantizeTask& job, const Settings& settings) const {
    return training::FineTune(graph, model, job, settings);
  }
  std::unique_ptr<Samples> Open(const std::filesystem::path& path) const {
    return OpenSamples(path, *model, {});
  }

  // Those of RandomSamples depend only on their numbers, and no test trains on more than 512.
  double UnseenSqnr(const VerifiedModel& made) const {
    std::vector<size_t> numbers(512);
    std::iota(numbers.begin(), numbers.end(), 512);
    const RandomSamples all(1024);
    return WorstSqnr(Verify(model, made.model, SampleSubset(all, numbers), {.layer_samples = 0}));
  }

  Graph graph;
  OwnedModel model;
};

Graph SmallNetwork(const Operator* last = nullptr) {
  Graph graph;
  Builder builder(graph, "layer");
  const auto weights = [&](const Shape& shape) {
    return builder.Constant(shape, RandomFloats(shape.elements(), shape.elements(), -0.5F, 0.5F));
  };
  TensorId x = AddInput(graph, {.name = "x", .shape = {1, 6, 6, 2}});
  x = builder.Add(ops::kConv, {x, weights({8, 3, 3, 2}), weights({8})},
                  {{ops::kClamp, Floats{0, 6}}});
  x = builder.Add(ops::kAveragePool, {builder.Add(ops::kAdd, {x, builder.Add(ops::kTanh, {x})})},
                  {{ops::kWindowSize, Ints{2, 2}}});
  x = builder.Add(ops::kFullyConnected, {x, weights({4, 72})});
  graph.outputs = {last != nullptr ? builder.Add(*last, {x}) : x};
  return graph;
}

bool SameFile(const VerifiedModel& a, const VerifiedModel& b) {
  return std::ranges::equal(a.model.bytes(), b.model.bytes());
}

double StepsApart(std::span<const float> a, std::span<const float> b, const TensorView& tensor) {
  double worst = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    worst =
        std::max<double>(worst, std::round(std::abs(a[i] - b[i]) / tensor.quantization.scale()));
  }
  return worst;
}

// A recurrent node feeds on its own results, so its inputs are the same in both only for one time
// step. `alone` has just that node, with constant operands.
double StepsFromSimulationInTime(Graph alone) {
  const Node node = alone.nodes[0];
  const ops::Recurrence shape = ops::ReadRecurrence(GraphNode(alone, node));
  REQUIRE(shape.batch == 1);
  const ConstantData sequence = alone[node.inputs[ops::kSequence]].data;
  const size_t row = sequence->size() / shape.steps;
  alone.inputs = {node.inputs[ops::kSequence]};
  alone[alone.inputs[0]].kind = TensorKind::kActivation;
  alone[alone.inputs[0]].data = nullptr;
  alone[alone.inputs[0]].shape = {1, 1, shape.features};
  InferShapes(alone, node);
  const TensorView output = alone.View(node.outputs[0]);
  double worst = 0;
  for (int32_t step = 0; step < shape.steps; ++step) {
    const Bytes input = AsBytes(std::span(*sequence).subspan(step * row, row));
    const std::vector<Bytes> results = RunGraph(alone, {input});
    const training::Simulation simulation(alone);
    const Floats expected =
        Evaluate<float>(simulation.graph, ToReal(alone.View(alone.inputs[0]), input));
    worst = std::max(worst, StepsApart(ToReal(output, results[0]), expected, output));
    if (!shape.gru) alone[node.inputs[ops::kFirstHidden]].data = MakeData(results[1]);
    alone[node.inputs[ops::kFirstCell]].data = MakeData(results[2]);
  }
  return worst;
}

// Runs each integer node on the simulation's inputs, and gives the largest difference in steps.
double StepsFromSimulation(const Graph& quantized, const Model& reader, const Samples& samples) {
  const Graph integer = FixedAt(quantized, ExtentsOf(quantized));  // As the trainer has it.
  const training::Simulation simulation(integer);
  training::Tape tape(simulation.graph, Compile(simulation.graph), {});
  const TensorView input = reader.tensor(reader.inputs()[0]);
  double worst = 0;
  int compared = 0;
  for (size_t sample = 0; sample < 4; ++sample) {
    std::vector<Bytes> inputs = {Bytes(input.bytes())};
    samples.Read(sample, 0, input, inputs[0]);
    tape.Forward(inputs);
    for (const Node& node : integer.nodes) {
      if (node.outputs.empty() || integer[node.outputs[0]].quantization.empty()) continue;
      Graph alone = integer;
      alone.nodes = {node};
      alone.inputs = {};
      alone.outputs = node.outputs;
      for (const TensorId id : node.inputs) {
        if (id == kNoTensor || alone[id].is_constant()) continue;
        Bytes stored(alone.View(id).bytes());
        FromReal(alone.View(id), tape.value(id), stored);
        alone[id].kind = TensorKind::kConstant;
        alone[id].data = MakeData(stored);
      }
      const TensorView output = integer.View(node.outputs[0]);
      worst = std::max(worst, IsRecurrent(node) ? StepsFromSimulationInTime(alone)
                                                : StepsApart(ToReal(output, RunGraph(alone, {})[0]),
                                                             tape.value(output.id), output));
      ++compared;
    }
  }
  REQUIRE(compared > 0);
  return worst;
}

// On a network this small, compensated rounding leaves next to nothing to learn.
constexpr char kPlainRounding[] = "compensated_rounding=false";

TEST_CASE("training improves on its start under each kind of recipe") {
  const Subject subject(SmallNetwork());
  const RandomSamples samples(512);
  for (const char* setting :
       {"io=float", "io=uint8", "activations=int16", "activations=float", "per_channel=false"}) {
    INFO(std::string(setting));
    const QuantizeTask job = subject.Job(samples, "int4", {kPlainRounding, setting});
    const FineTuned tuned = subject.Tune(job, {.epochs = 10});
    CHECK(subject.UnseenSqnr(tuned.result) >
          subject.UnseenSqnr(QuantizeAndVerify(subject.graph, subject.model, job)));
  }
}

TEST_CASE("training moves weights and ranges, and its simulation is within a step") {
  const Subject subject(SmallNetwork(&ops::kSoftmax));
  const RandomSamples samples(256);
  const QuantizeTask job = subject.Job(samples, "int4", {kPlainRounding});
  const Graph start = QuantizeAndVerify(subject.graph, subject.model, job).quantized.graph;
  const Graph end = subject.Tune(job, {.epochs = 20, .learning_rate = 0.05}).result.quantized.graph;
  const Node& conv = *std::ranges::find(start.nodes, &ops::kConv, &Node::op);
  CHECK_FALSE(std::ranges::equal(*end[conv.inputs[1]].data, *start[conv.inputs[1]].data));
  CHECK(end[conv.inputs[1]].quantization.scales != start[conv.inputs[1]].quantization.scales);
  CHECK(end[conv.inputs[1]].quantization.zero_points == Ints{0});
  CHECK(end[conv.outputs[0]].quantization != start[conv.outputs[0]].quantization);
  CHECK(StepsFromSimulation(end, *subject.model, samples) <= 1);
}

TEST_CASE("recurrent layers train through their decomposition, and stay fused") {
  for (const Operator* op : {&ops::kLstm, &ops::kGru}) {
    INFO(std::string(op->name));
    Graph graph;
    Builder builder(graph, "layer");
    uint32_t seed = 0;
    const auto weights = [&](const Shape& shape) {
      return builder.Constant(shape, RandomFloats(shape.elements(), ++seed));
    };
    RecurrentInputs inputs;
    inputs[ops::kSequence] = AddInput(graph, {.name = "x", .shape = {1, 5, 6}});
    for (int gate = op == &ops::kGru ? ops::kForgetGate : 0; gate < ops::kGateCount; ++gate) {
      inputs[ops::kInputWeights + gate] = weights({8, 6});
      inputs[ops::kRecurrentWeights + gate] = weights({8, 8});
      inputs[ops::kGateBiases + gate] = weights({8});
    }
    graph.outputs = {AddRecurrent(builder, *op, inputs).sequence};
    const Subject subject(graph);
    const RandomSamples samples(256);
    const QuantizeTask job = subject.Job(samples, "int4");
    const VerifiedModel tuned = subject.Tune(job, {.epochs = 10}).result;
    CHECK(subject.UnseenSqnr(tuned) >
          subject.UnseenSqnr(QuantizeAndVerify(subject.graph, subject.model, job)));
    CHECK(std::ranges::count(tuned.quantized.graph.nodes, op, &Node::op) == 1);
    CHECK(StepsFromSimulation(tuned.quantized.graph, *subject.model, samples) <= 1);
  }
}

TEST_CASE("a run that only does harm returns its start") {
  const Subject subject(SmallNetwork());
  const RandomSamples samples(64);
  const QuantizeTask job = subject.Job(samples, "int8");
  const FineTuned tuned = subject.Tune(job, {.epochs = 2, .learning_rate = 1});
  CHECK(tuned.best_epoch == 0);
  CHECK(SameFile(tuned.result, QuantizeAndVerify(subject.graph, subject.model, job)));
}

TEST_CASE("the result depends on the seed, and not on threads or interruptions") {
  const Subject subject(SmallNetwork(&ops::kLogistic));
  const RandomSamples samples(256);
  const QuantizeTask job = subject.Job(samples, "int4", {kPlainRounding});
  const VerifiedModel whole = subject.Tune(job, {.epochs = 6}).result;
  CHECK(SameFile(whole, subject.Tune(job, {.epochs = 6, .threads = 3}).result));
  CHECK(!SameFile(whole, subject.Tune(job, {.epochs = 6, .seed = 1}).result));

  const TemporaryFolder folder;
  Ints seen;
  Settings settings{.epochs = 6, .checkpoint = folder / "checkpoint"};
  settings.after_epoch = [&](const EpochReport& report) {
    seen.push_back(report.epoch);
    if (report.epoch == 3) throw Error("interrupted");
  };
  CHECK_ERROR(subject.Tune(job, settings), "interrupted");
  CHECK(SameFile(whole, subject.Tune(job, settings).result));
  CHECK(seen == Ints{0, 1, 2, 3, 0, 4, 5, 6});

  settings.epochs = 2;
  const AlignedBuffer first_run = ReadFile(settings.checkpoint);
  const FineTuned second_run = subject.Tune(job, settings);
  CHECK_CONTAINS(second_run.result.quantized.warnings.at(0), "started afresh");
  CHECK(std::ranges::equal(ReadFile(settings.checkpoint).span(), first_run.span()));
  CHECK(std::filesystem::remove(second_run.checkpoint));
  std::filesystem::resize_file(settings.checkpoint, 100);
  CHECK_ERROR(subject.Tune(job, settings), "damaged");
  std::ofstream(settings.checkpoint) << "notes";
  CHECK_ERROR(subject.Tune(job, settings), "not a checkpoint");
}

TEST_CASE("labels pull the model toward them") {
  const Subject subject(SmallNetwork(&ops::kSoftmax));
  const RandomSamples samples(256);
  const auto share_of = [&](int64_t favoured, bool labelled) {
    QuantizeTask job = subject.Job(samples, "int8");
    job.verify.limits.min_sqnr = 0;
    if (labelled) job.verify.labels.assign(samples.size(), favoured);
    const OwnedModel model = subject.Tune(job, {.epochs = 10, .learning_rate = 0.1}).result.model;
    return *Verify(subject.model, model, samples, {.labels = std::vector(samples.size(), favoured)})
                .second_accuracy;
  };
  CHECK(share_of(1, true) > share_of(1, false));
}

TEST_CASE("what cannot be trained is refused") {
  const Subject subject(SmallNetwork());
  const RandomSamples samples(32);
  const QuantizeTask job = subject.Job(samples, "int8");
  CHECK_ERROR(subject.Tune(job, {.epochs = 0}), "epochs is 0");
  CHECK_ERROR(subject.Tune(job, {.learning_rate = NAN}), "learning rate");
  CHECK_ERROR(subject.Tune(subject.Job(samples, "dynamic"), {}), "ranges at run time");
  CHECK_ERROR(subject.Tune(subject.Job(RandomSamples(15), "int8"), {}), "too few");
  CHECK_ERROR(Subject(SmallNetwork(&ops::kFloor)).Tune(job, {}), "no gradient for floor");
  CHECK_ERROR(Subject(Quantize(subject.graph, job.recipe, job.quantize).graph).Tune(job, {}),
              "already quantized");
}

// Two sets of samples, one after the other.
class Joined final : public Samples {
 public:
  Joined(const Samples& first, const Samples& second) : first_(first), second_(second) {}

  size_t size() const override { return first_.size() + second_.size(); }
  void Read(size_t sample, size_t input, const TensorView& tensor,
            std::span<std::byte> stored) const override {
    if (sample < first_.size()) return first_.Read(sample, input, tensor, stored);
    second_.Read(sample - first_.size(), input, tensor, stored);
  }

 private:
  const Samples& first_;
  const Samples& second_;
};

// Tunes under int4 without labels, on the calibration set and `borrowed` of the evaluation set, and
// judges on the rest of that.
Verification CheckCloserThanQuantize(const std::string& name, const std::string& task,
                                     size_t borrowed, int epochs) {
  const Subject subject(ReadGraph(SharedPath("corpus/models/" + name + ".tflite")));
  const std::string data = SharedPath("corpus/data/" + task);
  const auto calibration = subject.Open(data + ".calibration.npy");
  const auto evaluation = subject.Open(data + ".eval.npy");
  std::vector<size_t> order = SpreadIndices(evaluation->size(), evaluation->size());
  std::mt19937 random(0);
  for (size_t i = order.size(); i > 1; --i) std::swap(order[i - 1], order[random() % i]);
  const auto middle = order.begin() + static_cast<ptrdiff_t>(borrowed);
  const SampleSubset extra(*evaluation, {order.begin(), middle});
  const SampleSubset unseen(*evaluation, {middle, order.end()});
  const std::vector<int64_t> labels =
      ReadLabels(data + ".labels.npy", ClassLayout(*subject.model), order.size());
  const VerifyOptions options{.labels = SelectLabels(labels, order.size(), {middle, order.end()})};

  const Joined samples(*calibration, extra);
  const QuantizeTask job = subject.Job(samples, "int4");
  const VerifiedModel tuned = subject.Tune(job, {.epochs = epochs, .threads = 2}).result;
  const Verification before = Verify(
      subject.model, QuantizeAndVerify(subject.graph, subject.model, job).model, unseen, options);
  const Verification after = Verify(subject.model, tuned.model, unseen, options);
  MESSAGE(fmt::format("{}: {:.1f} dB and {} before, {:.1f} dB and {} after, {} in float", name,
                      WorstSqnr(before), *before.second_accuracy, WorstSqnr(after),
                      *after.second_accuracy, *after.first_accuracy));
  CHECK(WorstSqnr(after) > WorstSqnr(before));
  CHECK(StepsFromSimulation(tuned.quantized.graph, *subject.model, unseen) <= 1);
  return after;
}

TEST_CASE("resnet8 under int4 comes within a point of float" * doctest::test_suite("full")) {
  SKIP_WITHOUT_SHARED();
  const Verification result =
      CheckCloserThanQuantize("resnet8_float", "cifar10", 500, Settings().epochs);
  CHECK(*result.first_accuracy - *result.second_accuracy <= 0.01);
}

TEST_CASE("mnist_lstm under int4 gets closer to float" * doctest::test_suite("full")) {
  SKIP_WITHOUT_SHARED();
  CheckCloserThanQuantize("mnist_lstm_float", "mnist", 300, Settings().epochs);
}

}  // namespace
}  // namespace octavo::testing
