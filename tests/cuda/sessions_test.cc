// What a step does beyond one run of one graph: slices, open shapes and device pointers.

#include "formats/read_model.h"
#include "kernels/cuda/device_buffers.h"
#include "kernels/cuda/pins.h"
#include "runtime/ops/all.h"
#include "tests/cuda/cases.h"
#include "tests/cuda/float_cases.h"
#include "tests/cuda/layer_cases.h"
#include "tests/cuda/networks.h"
#include "tests/cuda/trial.h"
#include "tests/embedding/layers.h"
#include "tests/support/quantizing.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

TEST_CASE("a batch is cut into uneven slices that share their weights") {
  const OwnedModel model = MakeMobileNetV2(3, 8);
  Trial whole(model);
  whole.device.skip_launches = true;
  whole.runner.Invoke();
  Trial sliced(model);
  sliced.device.settings.slice_bytes = 8 * 8 * 3 * 3 / 2;
  CHECK(sliced.Agrees(SeededInputs(*model, 0)));
  CHECK(sliced.device.recordings.size() == 2);
  CHECK(sliced.device.bytes_in_use < whole.device.bytes_in_use * 21 / 20);
}

TEST_CASE("only work that keeps its samples apart is sliced") {
  std::map<size_t, int> counts;  // By the number of slices.
  const auto check = [&](const KernelCase& test) {
    Trial trial(test.model);
    trial.device.settings.slice_bytes = 1;
    if (!trial.AllOnDevice()) return;
    CHECK_MESSAGE(trial.Agrees(test.inputs), test.description);
    ++counts[trial.device.recordings.size()];
  };
  for (uint32_t seed = 0; seed < 6 * kExtraCaseKinds; ++seed) {
    check(MakeExtraCase(seed));
    check(MakeFloatCase(seed));
    check(MakeKernelCase(kKernelFamilies[seed % 10], seed));
    if (seed % 3 == 0) check(MakeLayerCase(seed));
  }
  CHECK(counts[1] > 100);
  CHECK(counts[2] + counts[3] + counts[4] > 100);
}

TEST_CASE("a recurrent node whose steps are spread over launches gives the reference's bits") {
  int shared_stages = 0;  // That have several blocks for each sequence.
  for (uint32_t i = 0; i < 80; ++i) {
    const KernelCase test = MakeExtraCase(i / 2 * kExtraCaseKinds + kLstmKind + i % 2);
    Trial trial(test.model);
    trial.device.settings.launch_bytes = 0;
    CHECK_MESSAGE(trial.Agrees(test.inputs), test.description);
    for (const cuda::Command& command : trial.device.recordings.at(0)) {
      const auto* steps = std::get_if<cuda::Recurrent>(&command);
      if (steps != nullptr && steps->parts.value() > 1) shared_stages |= steps->stages;
    }
  }
  CHECK(shared_stages ==
        (cuda::Recurrent::kGates | cuda::Recurrent::kCandidate | cuda::Recurrent::kProjection));
}

TEST_CASE("open shapes stay on the device, with one copy of the weights") {
  Trial trial(Compile(OpenSequenceModel(200)));
  const auto run = [&](int32_t batch, int32_t steps) {
    const Shape shape = {batch, steps, 1, 16};
    for (Runner* runner : {&trial.runner, &trial.reference}) runner->ResizeInputs({&shape, 1});
    CHECK_MESSAGE(trial.AllOnDevice(), trial.Steps());
    CHECK(trial.Agrees(SeededInputs(trial.runner.model(), steps)));
  };
  run(2, 16);
  const size_t bytes = trial.device.bytes_in_use;
  const size_t recordings = trial.device.recordings.size();
  for (int pass = 0; pass < 2; ++pass) {
    for (const int32_t steps : {3, 9, 15}) run(1 + steps / 10, steps);
  }
  CHECK(trial.device.recordings.size() == recordings + 3);
  CHECK(trial.device.bytes_in_use < bytes + 200 * 200 / 10);
  trial.Release();
  CHECK(trial.device.bytes_in_use == 0);
}

TEST_CASE("an open model takes no more of the host's arena on the device than node by node") {
  Net net;
  TensorId x = net.OpenInput({1, 4, 16}, {"batch", "steps"}, {});
  for (int i = 0; i < 12; ++i) x = net.Dense(x, 16, {{ops::kKeepDims, true}});
  const Graph graph = net.Finish({x});
  const MemorySamples samples(graph, 4, 1);
  Trial trial(Compile(QuantizeBy(graph, "estimator = 'minmax'", &samples).graph));
  const Shape shape = {4, 16, 16};
  for (Runner* runner : {&trial.runner, &trial.reference}) runner->ResizeInputs({&shape, 1});
  CHECK(trial.AllOnDevice());
  CHECK(trial.Agrees(SeededInputs(trial.runner.model(), 0)));
  CHECK(trial.runner.prepared().interpreter_bytes() <=
        trial.reference.prepared().interpreter_bytes());
}

TEST_CASE("a decoder that is partly on the device gives the bits of one run, in pieces") {
  const std::vector<int64_t> text = {5, 80, 3, 3, 41, 17, 95};
  const auto run = [](Runner& runner, std::span<const int64_t> tokens) {
    const Shape shape = {1, static_cast<int32_t>(tokens.size())};
    runner.ResizeInputs({&shape, 1});
    return Invoke(runner, {AsBytes(std::as_bytes(tokens))})[0];
  };
  for (const std::string name : {"llama", "gpt2"}) {
    Trial trial(ReadModel(SourcePath("tests/released/version2/" + name + ".octavo")));
    Bytes pieces = run(trial.runner, std::span(text).first(4));
    for (const int64_t& token : std::span(text).subspan(4))
      std::ranges::copy(run(trial.runner, {&token, 1}), std::back_inserter(pieces));
    CHECK_MESSAGE(pieces == run(trial.reference, text), name);
    CHECK_CONTAINS(trial.Steps(), "cuda:");
  }
}

TEST_CASE("products of two activations share one buffer, for all nodes and extents") {
  Net net;
  const TensorId x = net.OpenInput({1, 4, 16}, {"batch", "steps"}, {});
  const auto scores = [&] {
    return net.Add(ops::kMatMul, {x, net.Dense(x, 16, {{ops::kKeepDims, true}})},
                   {{ops::kTransposed, Ints{0, 1}}});
  };
  const Graph graph = net.Finish({scores(), scores()});
  const MemorySamples samples(graph, 4, 1);
  Trial trial(Compile(QuantizeBy(graph, "io = 'int8'\nestimator = 'minmax'", &samples).graph));
  size_t bytes = 0;
  for (int32_t steps = 16; steps > 8; --steps) {
    const Shape shape = {2, steps, 16};
    for (Runner* runner : {&trial.runner, &trial.reference}) runner->ResizeInputs({&shape, 1});
    REQUIRE_MESSAGE(trial.AllOnDevice(), trial.Steps());
    CHECK(trial.Agrees(SeededInputs(trial.runner.model(), steps)));
    if (bytes == 0) bytes = trial.device.bytes_in_use;
  }
  CHECK(trial.device.bytes_in_use < bytes * 5 / 4);
}

TEST_CASE("a step is not built again for a count that comes after it") {
  Trial trial(ReadModel(SourcePath("tests/released/version2/chooser.octavo")));
  const std::vector<Bytes> inputs = SeededInputs(trial.runner.model(), 0);
  CHECK(trial.Agrees(inputs));
  const size_t recordings = trial.device.recordings.size();
  CHECK(trial.Agrees(inputs));
  CHECK((recordings > 0 && trial.device.recordings.size() == recordings));
}

// The emulation pins nothing in truth, so the runner's memory needs no margin.
TEST_CASE("pinned tensors are copied where they lie, as they grow") {
  Trial trial(Compile(OpenSequenceModel(200)));
  const auto resize = [&](int32_t steps) {
    const Shape shape = {1, steps, 1, 16};
    for (Runner* runner : {&trial.runner, &trial.reference}) runner->ResizeInputs({&shape, 1});
  };
  resize(4096);
  cuda::Pins pins;
  for (const int32_t steps : {2, 4096, 3}) {
    resize(steps);
    pins.Cover(trial.device, trial.runner.interpreter());
    CHECK(trial.device.IsPinned(trial.runner.input(0)));
    CHECK(trial.device.IsPinned(trial.runner.output(0)));
  }
  CHECK(trial.Agrees(SeededInputs(trial.runner.model(), 0)));
  CHECK(trial.device.host_ends.contains(trial.runner.input(0).data()));
  CHECK(trial.device.host_ends.contains(trial.runner.output(0).data()));
}

TEST_CASE("one slice's output does not overwrite another's pinned input") {
  Graph graph;
  const TensorId x = AddInput(graph, {"x", DataType::kInt8, {4, 64}, {{0.1F}, {0}}});
  graph.outputs = {AddNode(graph, ops::kDequantize, {x}, {.name = "real"})};
  Trial trial(Compile(graph));
  trial.device.settings.slice_bytes = 1;
  Bytes both = SeededInputs(trial.runner.model(), 0)[0];
  const Bytes expected = Invoke(trial.reference, {both})[0];
  both.resize(expected.size());
  const Bytes before = both;
  const auto pin = trial.device.Pin(both);
  for (const bool is_callers : {false, true}) {
    std::ranges::copy(before, both.begin());
    const auto place = [&](TensorId /*id*/) { return cuda::Place{both.data(), is_callers}; };
    REQUIRE(cuda::RunStep(trial.runner.prepared().steps()[0], {place}).ok());
    CHECK(both == expected);
  }
  CHECK(trial.device.recordings.size() == 4);
}

// The first input and output of a model, in the device's memory.
struct Buffers {
  Buffers(Trial& trial, const Bytes& values) : size(trial.runner.output(0).size()) {
    REQUIRE(trial.device.Allocate(values.size(), cuda::MemoryKind::kDevice, input).ok());
    REQUIRE(trial.device.Allocate(size, cuda::MemoryKind::kDevice, output).ok());
    std::ranges::copy(values, static_cast<std::byte*>(input.get()));
  }

  void Run(Trial& trial, bool keeps_output) {
    const void* const inputs[] = {input.get()};
    void* const outputs[] = {keeps_output ? output.get() : nullptr};
    REQUIRE(
        cuda::InvokeOn(trial.device, trial.runner.interpreter(), {inputs, outputs, &stream}).ok());
  }
  Bytes result() const {
    const auto* first = static_cast<const std::byte*>(output.get());
    return {first, first + size};
  }

  size_t size;
  std::shared_ptr<void> input;
  std::shared_ptr<void> output;
  EmulatedDevice::Stream stream;
};

TEST_CASE("a run on device pointers takes its place in the stream, and moves nothing to the host") {
  const OwnedModel model = MakeMobileNetV2(2, 4);
  Trial trial(model);
  trial.device.settings.slice_bytes = 1;
  const Bytes image = SeededInputs(*model, 0)[0];
  const Bytes expected = Invoke(trial.reference, {image})[0];
  Buffers buffers(trial, image);
  buffers.Run(trial, /*keeps_output=*/false);
  CHECK(std::ranges::equal(trial.runner.output(0), expected));

  trial.device.bytes_crossed = 0;
  buffers.stream.followers = 0;
  buffers.Run(trial, /*keeps_output=*/true);
  CHECK(buffers.stream.followers == 2);
  CHECK(buffers.result() != expected);
  CHECK(buffers.stream.Wait().ok());
  CHECK(buffers.result() == expected);
  CHECK(trial.device.bytes_crossed == 0);
}

TEST_CASE("device pointers serve a model that is partly on the CPU too") {
  Graph graph;
  const TensorId x = AddInput(graph, {"x", DataType::kInt8, {5}, {{0.1F}, {0}}});
  const TensorId real = AddNode(graph, ops::kDequantize, {x}, {.name = "real"});
  graph.outputs = {AddNode(graph, ops::kSin, {real}, {.name = "sin"})};
  Trial trial(Compile(graph));
  REQUIRE(trial.Steps() == "cuda:1 reference:1");
  Buffers buffers(trial, SeededBytes(5, 0));
  buffers.Run(trial, /*keeps_output=*/true);
  CHECK(buffers.result() == Invoke(trial.reference, {SeededBytes(5, 0)})[0]);
}

}  // namespace
}  // namespace octavo::testing
