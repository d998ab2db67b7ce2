// The cuda back end on an emulated device: its kernels, its partitioning and its failures.

#include <set>
#include <thread>

#include "data/dataset.h"
#include "formats/read_model.h"
#include "kernels/cpu/reference/reference.h"
#include "kernels/cuda/kernels/hardware.h"
#include "kernels/cuda/self_test.h"
#include "kernels/cuda/step.h"
#include "runtime/ops/all.h"
#include "support/error.h"
#include "tests/cases/manifest.h"
#include "tests/cuda/block.h"
#include "tests/cuda/cases.h"
#include "tests/cuda/networks.h"
#include "tests/cuda/trial.h"
#include "tests/embedding/layers.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

TEST_CASE("the other kernels give the reference's bits") {
  for (uint32_t seed = 0; seed < 20 * kExtraCaseKinds; ++seed) {
    const KernelCase test = MakeExtraCase(seed);
    Trial trial(test.model);
    CHECK_MESSAGE((trial.AllOnDevice() && trial.Agrees(test.inputs)), "seed ", seed, ": ",
                  test.description);
  }
}

// cases_test holds the reference to the expected outputs of these same samples.
void CompareCase(const Case& test, Trial& trial, size_t most_samples) {
  const Model& model = trial.runner.model();
  const auto samples = OpenSamples(test.arrays + ".inputs.npz", model);
  for (size_t sample = 0; sample < std::min(most_samples, samples->size()); ++sample) {
    std::vector<Bytes> inputs;
    for (const TensorId id : model.inputs()) {
      inputs.emplace_back(model.tensor(id).bytes());
      samples->Read(sample, inputs.size() - 1, model.tensor(id), inputs.back());
    }
    CHECK_MESSAGE(trial.Agrees(inputs), test.name, " sample ", sample);
  }
}

TEST_CASE("one-operator integer models are exact, and stay on the device") {
  SKIP_WITHOUT_SHARED();
  int count = 0;
  for (const Case& test : OperatorCases()) {
    if (!test.kind.starts_with("int") && test.kind != "uint8") continue;
    if (IsUnsupported(test)) continue;
    Trial trial(ReadModel(test.model));
    CHECK_MESSAGE(trial.AllOnDevice(), test.name, ": ", trial.Steps());
    CompareCase(test, trial, SIZE_MAX);
    ++count;
  }
  MESSAGE(count, " cases");
  CHECK(count > 0);
}

void CompareCorpus(const std::set<std::string>& names, size_t samples) {
  size_t count = 0;
  for (const Case& test : CorpusCases()) {
    if (!names.contains(test.name) || test.stream) continue;
    Trial trial(ReadModel(test.model));
    CHECK_MESSAGE(trial.AllOnDevice(), test.name, ": ", trial.Steps());
    const int64_t before = Blocks().tile_products;
    CompareCase(test, trial, samples);
    CHECK(Blocks().tile_products > before);
    ++count;
  }
  CHECK(count == names.size());
}

const std::set<std::string> kCorpus = {"kws_int8", "kws_int16", "resnet8_int8", "resnet8_int16",
                                       "vww_int8"};

TEST_CASE("the corpus's models are exact, each as one graph") {
  SKIP_WITHOUT_SHARED();
  CompareCorpus(kCorpus, 2);
}

TEST_CASE("the corpus's models are exact on all of their samples" * doctest::test_suite("full")) {
  SKIP_WITHOUT_SHARED();
  CompareCorpus(kCorpus, SIZE_MAX);
  CompareCorpus({"mobilenet_v2_uint8", "deeplab_uint8"}, 1);
  CompareCorpus({"anomaly_int8", "dtln_int8", "micro_speech_int8", "micro_vad_int8",
                 "mnist_cnn_qdq_onnx", "person_detect_int8", "resnet8_large_int8", "wakeword_int8"},
                2);
}

TEST_CASE("no integer model of the corpus leaves the device") {
  SKIP_WITHOUT_SHARED();
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(SharedPath("corpus/models"))) {
    const std::string name = entry.path().stem();
    if (name.find("int") == name.npos && name.find("qdq") == name.npos) continue;
    const Trial trial(ReadModel(entry.path()));
    CHECK_MESSAGE(trial.AllOnDevice(), name, ": ", trial.Steps());
    ++count;
  }
  CHECK(count > 0);
}

TEST_CASE("a stream through an LSTM is exact") {
  SKIP_WITHOUT_SHARED();
  const std::string name = "mnist_lstm_int8";
  Trial trial(ReadModel(SharedPath("corpus/models/" + name + ".tflite")));
  CHECK_MESSAGE(trial.AllOnDevice(), trial.Steps());
  for (size_t sample = 0; sample < 3; ++sample)
    CHECK(trial.Agrees(SeededInputs(trial.runner.model(), sample)));
}

void CompareNetwork(const OwnedModel& model) {
  Trial trial(model);
  CHECK(trial.AllOnDevice());
  CHECK(trial.Agrees(SeededInputs(*model, 0)));
  // Agreement means little unless the logits vary, and depend on the image.
  const Bytes logits = Invoke(trial.reference, SeededInputs(*model, 0))[0];
  CHECK(std::set(logits.begin(), logits.end()).size() > 32);
  CHECK(Invoke(trial.reference, SeededInputs(*model, 1))[0] != logits);
}

TEST_CASE("MobileNetV2's layers are exact") { CompareNetwork(MakeMobileNetV2(2, 32)); }

TEST_CASE("ResNet-50's layers are exact" * doctest::test_suite("full")) {
  CompareNetwork(MakeResNet50(1, 32));
}

// Two runs of integer nodes, with a float one between them and a tensor that skips it.
Graph Mixed() {
  Graph graph;
  const auto codes = [](const char* name) {
    return Tensor{name, DataType::kInt8, {}, {{0.05F}, {1}}};
  };
  const TensorId x = AddNode(graph, ops::kQuantize,
                             {AddInput(graph, {.name = "x", .shape = {4, 25}})}, codes("q"));
  const TensorId tanh = AddNode(graph, ops::kTanh, {x}, codes("tanh"));
  TensorId y = AddNode(graph, ops::kDequantize, {tanh}, {.name = "real"});
  y = AddNode(graph, ops::kQuantize, {AddNode(graph, ops::kSin, {y}, {.name = "sin"})},
              codes("again"));
  y = AddNode(graph, ops::kAdd, {x, y}, codes("sum"));
  graph.outputs = {AddNode(graph, ops::kReshape, {y}, codes("flat"), {{ops::kShape, Ints{100}}})};
  return graph;
}

TEST_CASE("other nodes fall to the CPU, and only the ends of a run cross") {
  const OwnedModel model = Compile(Mixed());
  Trial trial(model);
  CHECK(trial.Steps() == "cuda:3 reference:1 cuda:3");
  CHECK(trial.Agrees(SeededInputs(*model, 0)));
  trial.device.bytes_crossed = 0;
  CHECK(trial.Agrees(SeededInputs(*model, 1)));
  CHECK(trial.device.bytes_crossed == (400 + 400 + 100) + (400 + 100 + 100));
  CHECK(trial.device.recordings.size() == 2);
  trial.Release();
  CHECK(trial.device.bytes_in_use == 0);

  Trial observed(model, /*fuse=*/false);
  CHECK(observed.runner.prepared().steps().size() == 7);
  CHECK(observed.Agrees(SeededInputs(*model, 0)));
}

TEST_CASE("interpreters share a device, and each keeps its own state") {
  Graph graph;
  const Tensor tensor{"x", DataType::kInt8, {3}, {{1}, {0}}};
  const TensorId x = AddInput(graph, tensor);
  const TensorId total = graph.AddTensor(
      {"total", tensor.type, tensor.shape, tensor.quantization, TensorKind::kState});
  graph.outputs = {
      AddNode(graph, ops::kAdd, {x, total}, {"sum", tensor.type, {}, tensor.quantization})};
  graph.nodes.push_back({"keep", &ops::kAssign, {total, graph.outputs[0]}, {}});
  Trial trial(Compile(graph));
  trial.device.host_only = {};
  REQUIRE(trial.AllOnDevice());
  std::array<int, 8> totals = {};
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 8; ++i) {
      threads.emplace_back([&, i] {
        AlignedBuffer memory(trial.runner.prepared().interpreter_bytes());
        Interpreter interpreter;
        if (!Interpreter::Create(trial.runner.prepared(), memory.span(), nullptr, interpreter).ok())
          return;
        for (int run = 0; run < 15; ++run) {
          if (run == 5) interpreter.ResetState();
          std::ranges::fill(interpreter.input(0), static_cast<std::byte>(i + 1));
          if (interpreter.Invoke().ok()) totals[i] = static_cast<int>(interpreter.output(0)[2]);
        }
      });
    }
  }
  CHECK(totals == std::array{10, 20, 30, 40, 50, 60, 70, 80});
  CHECK(trial.device.recordings.size() == 1);
}

TEST_CASE("running out of memory or a failed launch is a status, and leaks nothing") {
  const OwnedModel model = Compile(RandomLayers(DataType::kInt8, 3, 1));
  const auto inputs = SeededInputs(*model, 0);
  Trial trial(model);
  for (trial.device.capacity = 0;; trial.device.capacity += 97) {
    const Status status = trial.runner.interpreter().Invoke();
    if (status.ok()) break;
    REQUIRE(status.code() == StatusCode::kOutOfMemory);
    REQUIRE(trial.device.bytes_in_use == 0);
  }
  CHECK(trial.device.capacity > 1000);
  trial.device.fail_launches = true;
  CHECK_ERROR(trial.Agrees(inputs), "the launch failed");
  trial.device.fail_launches = false;
  CHECK(trial.Agrees(inputs));
}

TEST_CASE("bad data fails the run and names the node") {
  for (const Operator* op : {&ops::kGather, &ops::kGatherNd, &ops::kGatherElements}) {
    Graph graph;
    const TensorId x = AddInput(graph, {"x", DataType::kInt8, {3}, {{1}, {0}}});
    const TensorId at = AddInput(graph, {"at", DataType::kInt32, {1}});
    graph.outputs = {AddNode(graph, *op, {x, at}, {"picked", DataType::kInt8, {}, {{1}, {0}}})};
    Trial trial(Compile(graph));
    CHECK_ERROR(Invoke(trial.runner, {Bytes(3), ToBytes(Ints{3})}),
                "on the GPU, at 'picked': an index is outside");
    CHECK(trial.Agrees({SeededBytes(3, 0), ToBytes(Ints{-3})}));
  }
}

TEST_CASE("the known answers cover every kernel, and catch a faulty device") {
  EmulatedDevice device;
  cuda::SelfTest check;
  Blocks().faulty_tiles = true;
  CHECK_CONTAINS(check.RunOnce(device).message(), "the GPU failed its check of conv on int8");
  Blocks().faulty_tiles = false;
  const Status status = check.RunOnce(device);
  CHECK_MESSAGE(status.ok(), std::string(status.message()));
  CHECK(device.commands_seen.size() == std::variant_size_v<cuda::Command>);
  CHECK(device.bytes_in_use == 0);
}

TEST_CASE("the emulation refuses what a GPU would hang on") {
  const auto rule = [](const std::function<void()>& kernel) {
    const char* broken = RunBlock(0, 64, 0, kernel);
    return broken == nullptr ? "" : broken;
  };
  CHECK_CONTAINS(rule([] {
                   if (cuda::ThreadIndex() != 5) cuda::ShuffleXor(0, 1);
                 }),
                 "lanes of a warp");
  CHECK_CONTAINS(rule([] {
                   if (cuda::ThreadIndex() < 32) cuda::SyncBlock();
                 }),
                 "reach a barrier");
  CHECK(std::string(rule(cuda::SyncBlock)).empty());
}

// The first warp fetches chunks, and both read them. Gives how many of ten
// blocks read anything else.
int WrongBlocks(bool waits, bool meets) {
  std::array<cuda::Chunk, 64> source = {};
  int wrong = 0;
  for (int block = 0; block < 10; ++block) {
    bool right = true;
    const char* broken = RunBlock(block, 64, sizeof(source), [&] {
      const int own = cuda::ThreadIndex();
      if (own < 32) cuda::CopyAsync(own * cuda::kChunk, &source[own]);
      cuda::CommitCopies();
      waits ? cuda::AwaitCopies<0>() : cuda::AwaitCopies<1>();
      if (meets) cuda::SyncBlock();
      right &= cuda::Shared<cuda::Chunk>()[own % 32].words[0] == 0;
    });
    REQUIRE(broken == nullptr);
    wrong += right ? 0 : 1;
  }
  return wrong;
}

TEST_CASE("the emulation shows up a missing wait or barrier") {
  CHECK(WrongBlocks(/*waits=*/true, /*meets=*/true) == 0);
  CHECK(WrongBlocks(/*waits=*/false, /*meets=*/true) == 10);
  // It depends on which warp runs first.
  const int unordered = WrongBlocks(/*waits=*/true, /*meets=*/false);
  CHECK((unordered > 0 && unordered < 10));
}

}  // namespace
}  // namespace octavo::testing
