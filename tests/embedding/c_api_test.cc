// The C interface: its memory, its errors and its threads.

#include <octavo/octavo.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <thread>

#include "formats/read_model.h"
#include "graph/edit/open_axes.h"
#include "kernels/cpu/small/linkable.h"
#include "runtime/ops/all.h"
#include "tests/embedding/layers.h"
#include "tests/support/memory.h"
#include "tests/support/test.h"

namespace {
std::atomic<size_t> allocations = 0;
}

// The linker sends all of this program's own calls to the C library's allocator here.
#define COUNT_CALLS(Result, name, parameters, arguments) \
  extern "C" Result __real_##name parameters;            \
  extern "C" Result __wrap_##name parameters {           \
    ++allocations;                                       \
    return __real_##name arguments;                      \
  }
COUNT_CALLS(void*, malloc, (size_t bytes), (bytes))
COUNT_CALLS(void*, calloc, (size_t count, size_t bytes), (count, bytes))
COUNT_CALLS(void*, realloc, (void* data, size_t bytes), (data, bytes))
COUNT_CALLS(void*, aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes))
COUNT_CALLS(int, posix_memalign, (void** data, size_t alignment, size_t bytes),
            (data, alignment, bytes))

// AddressSanitizer has its own, and would find these mismatched with its other forms.
#ifndef __SANITIZE_ADDRESS__
[[gnu::noinline]] void* operator new(size_t bytes) { return std::malloc(bytes); }
[[gnu::noinline]] void* operator new(size_t bytes, std::align_val_t alignment) {
  return std::aligned_alloc(static_cast<size_t>(alignment), bytes);
}
[[gnu::noinline]] void operator delete(void* data) noexcept { std::free(data); }
[[gnu::noinline]] void operator delete(void* data, size_t /*bytes*/) noexcept { std::free(data); }
#endif

namespace octavo::testing {
namespace {

struct Loaded {
  explicit Loaded(const OwnedModel& source, const char* backend = "reference", int threads = 1,
                  const std::vector<octavo_extent>& bounds = {})
      : file(source), config{file.bytes().data(), file.bytes().size(), {}, threads} {
    REQUIRE(octavo_backend_find(backend, &config.backend, &error) == OCTAVO_OK);
    size_t bytes = 0;
    if (!bounds.empty()) {
      REQUIRE(octavo_bounded_model_bytes(&config, bounds.data(), bounds.size(), &bytes, &error) ==
              OCTAVO_OK);
      memory = AlignedBuffer(bytes);
      REQUIRE(octavo_bounded_model_create(&config, bounds.data(), bounds.size(),
                                          memory.span().data(), bytes, &model,
                                          &error) == OCTAVO_OK);
      return;
    }
    REQUIRE(octavo_model_bytes(&config, &bytes, &error) == OCTAVO_OK);
    memory = AlignedBuffer(bytes);
    REQUIRE(octavo_model_create(&config, memory.span().data(), bytes, &model, &error) == OCTAVO_OK);
  }

  OwnedModel file;
  octavo_config config;
  octavo_error error = {};
  AlignedBuffer memory;
  const octavo_model* model = nullptr;
};

struct Running {
  explicit Running(const Loaded& loaded, const octavo_executor* executor = nullptr)
      : model(loaded.model), memory(octavo_interpreter_bytes(model)) {
    REQUIRE(octavo_interpreter_create(model, memory.span().data(), memory.size(), executor,
                                      &interpreter, nullptr) == OCTAVO_OK);
  }

  // Empty if it fails.
  std::vector<Bytes> Invoke(const std::vector<Bytes>& inputs) const {
    octavo_tensor tensor;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (octavo_input(interpreter, i, &tensor, nullptr) != OCTAVO_OK) return {};
      std::memcpy(tensor.data, inputs[i].data(), tensor.bytes);
    }
    std::vector<Bytes> outputs;
    if (octavo_invoke(interpreter, nullptr) != OCTAVO_OK) return outputs;
    for (size_t i = 0; octavo_output(interpreter, i, &tensor, nullptr) == OCTAVO_OK; ++i) {
      const auto* data = static_cast<const std::byte*>(tensor.data);
      outputs.emplace_back(data, data + tensor.bytes);
    }
    return outputs;
  }

  const octavo_model* model;
  AlignedBuffer memory;
  octavo_interpreter* interpreter = nullptr;
};

// total += x, with the total as its output.
OwnedModel Accumulator() {
  Graph graph;
  const TensorId x = AddInput(graph, {.name = "x", .shape = {1, 2}});
  const TensorId total =
      graph.AddTensor({.name = "total", .shape = {1, 2}, .kind = TensorKind::kState});
  graph.outputs = {AddNode(graph, ops::kAdd, {x, total}, {.name = "sum"})};
  graph.nodes.push_back({"keep", &ops::kAssign, {total, graph.outputs[0]}, {}});
  return Compile(graph);
}

TEST_CASE("state carries over until it is reset") {
  const Loaded loaded(Accumulator());
  const Running running(loaded);
  const auto add = [&] { return FromBytes<float>(running.Invoke({ToBytes(Floats{1, 2})}).at(0)); };
  CHECK(add() == Floats{1, 2});
  CHECK(add() == Floats{2, 4});
  octavo_reset(running.interpreter);
  CHECK(add() == Floats{1, 2});
}

BACKEND_TEST_CASE("a stored model's inputs, filled once, serve for a second run") {
  for (const std::string name : {"cnn_float", "cnn_int8", "recurrent_int16", "model"}) {
    const Loaded loaded(ReadModel(SourcePath("tests/released/version1/" + name + ".octavo")),
                        backend.name);
    const Running running(loaded);
    const std::vector<Bytes> first = running.Invoke(SeededInputs(*loaded.file, 0));
    CHECK_FALSE(first.empty());
    CHECK(running.Invoke({}) == first);
  }
}

TEST_CASE("tensors are found by name and described") {
  const Graph graph = RandomLayers(DataType::kInt8, 3, 1);
  Loaded loaded(Compile(graph));
  const Running running(loaded);
  size_t index = 0;
  REQUIRE(octavo_find_input(loaded.model, "input_1", &index, nullptr) == OCTAVO_OK);
  CHECK(index == 1);
  REQUIRE(octavo_find_output(loaded.model, "layer_2", &index, nullptr) == OCTAVO_OK);
  octavo_tensor tensor;
  REQUIRE(octavo_output(running.interpreter, index, &tensor, nullptr) == OCTAVO_OK);
  const TensorView expected = graph.View(graph.outputs[2]);
  CHECK(tensor.type == OCTAVO_INT8);
  CHECK(Shape(std::span(tensor.shape, tensor.rank)) == expected.shape);
  CHECK(tensor.scale == 1);
  CHECK(tensor.zero_point == expected.zero_point());

  CHECK(octavo_find_input(loaded.model, "layer_2", &index, &loaded.error) ==
        OCTAVO_INVALID_ARGUMENT);
  CHECK_CONTAINS(loaded.error.message, "no input named 'layer_2'");
  CHECK(octavo_output(running.interpreter, 3, &tensor, &loaded.error) == OCTAVO_INVALID_ARGUMENT);
  CHECK(octavo_invoke(running.interpreter, &loaded.error) == OCTAVO_OK);
  CHECK_CONTAINS(loaded.error.message, "there is no output 3: the model has 3");
}

TEST_CASE("bad arguments are refused") {
  Loaded loaded(Accumulator());
  const auto refusal = [&](const octavo_config& config) {
    size_t bytes = 0;
    return octavo_model_bytes(&config, &bytes, &loaded.error) == OCTAVO_OK ? ""
                                                                           : loaded.error.message;
  };
  const auto [data, bytes, backend, threads] = loaded.config;
  CHECK_CONTAINS(refusal({nullptr, bytes, backend, 1}), "the model is null");
  CHECK_CONTAINS(refusal({data, bytes / 2, backend, 1}), "cut short");
  CHECK_CONTAINS(refusal({data, bytes, {}, 1}), "no back end");
  CHECK_CONTAINS(refusal({data, bytes, {backend.kernels, 0}, 1}), "no back end");
  const octavo_kernel* other = LinkableKernels().back().kernel;
  CHECK_CONTAINS(refusal({data, bytes, {&other, 1}, 1}), "'add' is not in this build");
  CHECK_CONTAINS(refusal({data, bytes, backend, 0}), "thread count is 0");
  octavo_backend found;
  CHECK(octavo_backend_find("abacus", &found, &loaded.error) == OCTAVO_INVALID_ARGUMENT);
  CHECK_CONTAINS(loaded.error.message, "unknown back end 'abacus'");
  AlignedBuffer memory(4096);
  octavo_interpreter* interpreter = nullptr;
  CHECK(octavo_interpreter_create(loaded.model, memory.span().data() + 1, 4000, nullptr,
                                  &interpreter, &loaded.error) == OCTAVO_INVALID_ARGUMENT);
  CHECK_CONTAINS(loaded.error.message, "aligned to 64");
  CHECK(octavo_interpreter_create(loaded.model, nullptr, 4000, nullptr, &interpreter, nullptr) !=
        OCTAVO_OK);
}

BACKEND_TEST_CASE("the stated memory runs, and one byte less is refused") {
  Loaded loaded(Compile(RandomLayers(DataType::kInt8, 9, 2)), backend.name);
  Running running(loaded);
  const auto inputs = SeededInputs(*loaded.file, 0);
  CHECK(running.Invoke(inputs) == RunGraph(ToGraph(*loaded.file), inputs));

  CHECK(octavo_interpreter_create(loaded.model, running.memory.span().data(),
                                  running.memory.size() - 1, nullptr, &running.interpreter,
                                  &loaded.error) == OCTAVO_OUT_OF_MEMORY);
  CHECK_CONTAINS(loaded.error.message, "needs " + std::to_string(running.memory.size()) + " bytes");
  CHECK(octavo_model_create(&loaded.config, loaded.memory.span().data(), loaded.memory.size() - 1,
                            &loaded.model, &loaded.error) == OCTAVO_OUT_OF_MEMORY);
  CHECK_CONTAINS(loaded.error.message, "needs " + std::to_string(loaded.memory.size()) + " bytes");
}

size_t CountAllocations(const OwnedModel& file, const char* backend) {
  Loaded loaded(file, backend, 2);
  octavo_executor threads;
  REQUIRE(octavo_threads_start(2, &threads, nullptr) == OCTAVO_OK);
  Running running(loaded, &threads);
  std::ranges::fill(running.memory.span(), std::byte{0});
  const size_t before = allocations;
  size_t bytes = 0;
  const bool ran =
      octavo_model_bytes(&loaded.config, &bytes, nullptr) == OCTAVO_OK &&
      octavo_model_create(&loaded.config, loaded.memory.span().data(), bytes, &loaded.model,
                          nullptr) == OCTAVO_OK &&
      octavo_interpreter_create(loaded.model, running.memory.span().data(), running.memory.size(),
                                &threads, &running.interpreter, nullptr) == OCTAVO_OK &&
      octavo_invoke(running.interpreter, nullptr) == OCTAVO_OK;
  const size_t count = allocations - before;
  octavo_threads_stop(&threads);
  REQUIRE(ran);
  return count;
}

BACKEND_TEST_CASE("nothing is allocated from load to invoke") {
  const std::string_view name = backend.name;
  SKIP_UNLESS(name != "gemmlowp" && name != "cuda", "its library allocates");
  const size_t before = allocations;
  std::vector models = {ReadModel(SourcePath("examples/fashion_mnist/model.tflite")),
                        Compile(RandomLayers(DataType::kInt8, 21, 3)),
                        Compile(RandomLayers(DataType::kInt16, 21, 4))};
  SKIP_UNLESS(allocations > before, "a sanitizer has taken over the allocator");
  if (std::filesystem::exists(SharedPath("corpus"))) {
    for (const char* model : {"resnet8_int8", "kws_int16", "kws_hybrid", "micro_vad_int8"}) {
      models.push_back(ReadModel(SharedPath("corpus/models") / (model + std::string(".tflite"))));
    }
  }
  for (const OwnedModel& model : models) CHECK(CountAllocations(model, backend.name) == 0);
}

BACKEND_TEST_CASE("within its bounds, an open model is resized and run with no allocation") {
  const std::string_view name = backend.name;
  SKIP_UNLESS(name != "gemmlowp" && name != "cuda", "its library allocates");
  const Graph graph = OpenSequenceModel(24);
  const Loaded loaded(Compile(graph), backend.name, 1, {{"batch", 3}, {"steps", 90}});
  const Running running(loaded);
  for (const Ints& extents : {Ints{1, 90}, Ints{3, 1}, Ints{2, 17}, Ints{3, 90}}) {
    const octavo_extent named[] = {{"steps", extents[1]}, {"batch", extents[0]}};
    const size_t before = allocations;
    const bool ran = octavo_resize(running.interpreter, named, 2, nullptr) == OCTAVO_OK &&
                     octavo_invoke(running.interpreter, nullptr) == OCTAVO_OK;
    const size_t count = allocations - before;
    REQUIRE(ran);
    CHECK(count == 0);
    const Graph fixed = FixedAt(graph, extents);
    const std::vector<Bytes> inputs = SeededInputs(*Compile(fixed), 0);
    CHECK(running.Invoke(inputs) == RunGraph(fixed, inputs));
  }
}

TEST_CASE("an open length needs a bound, and a refused extent changes nothing") {
  const OwnedModel open = Compile(OpenSequenceModel(8));
  Loaded loaded(open, "reference", 1, {{"steps", 9}});
  size_t count = 0;
  CHECK(octavo_model_bytes(&loaded.config, &count, &loaded.error) == OCTAVO_INVALID_ARGUMENT);
  CHECK_CONTAINS(loaded.error.message, "axis 'steps' is open and needs a bound");
  octavo_axis axes[2];
  REQUIRE(octavo_axes(&loaded.config, axes, 2, &count, nullptr) == OCTAVO_OK);
  CHECK(count == 2);
  CHECK(std::string(axes[1].name) == octavo_input_axis(loaded.model, 0, 1));
  CHECK(octavo_input_axis(loaded.model, 0, 2) == nullptr);

  const Running running(loaded);
  const std::vector<Bytes> inputs = SeededInputs(*open, 0);
  const std::vector<Bytes> expected = running.Invoke(inputs);
  for (const auto& [extent, message] :
       {std::pair<octavo_extent, const char*>{{"steps", 10}, "'steps' is 10"},
        {{"steps", 0}, "'steps' is 0"},
        {{"batch", 2}, "'batch' is 2"},
        {{"time", 2}, "no open axis 'time'"}}) {
    CHECK(octavo_resize(running.interpreter, &extent, 1, &loaded.error) == OCTAVO_INVALID_ARGUMENT);
    CHECK_CONTAINS(loaded.error.message, message);
    CHECK(running.Invoke(inputs) == expected);
  }
  const Loaded by_the_file(Compile(OpenSequenceModel(8, {{"steps", 9}})));
  CHECK(Running(by_the_file).Invoke(inputs) == expected);
}

// The scores for some more tokens, which count up from `first`.
Bytes Continue(const Running& running, int64_t first, int32_t count) {
  const octavo_extent length = {"sequence", count};
  REQUIRE(octavo_resize(running.interpreter, &length, 1, nullptr) == OCTAVO_OK);
  std::vector<int64_t> tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  const std::vector<Bytes> outputs = running.Invoke({ToBytes(tokens)});
  return outputs.empty() ? Bytes() : outputs[0];
}

BACKEND_TEST_CASE("a decoder scores all tokens or the last, and outlasts a bad token") {
  const OwnedModel model = Compile(TinyDecoder(64));
  const Loaded loaded(model, backend.name, 1, {{"sequence", 32}});
  const Running running(loaded);
  const Bytes whole = Continue(running, 0, 20);
  REQUIRE(whole.size() == sizeof(float) * 20 * 16);
  octavo_reset(running.interpreter);
  const octavo_extent one = {"scored", 1};
  REQUIRE(octavo_resize(running.interpreter, &one, 1, nullptr) == OCTAVO_OK);
  CHECK(Continue(running, 0, 19) == Bytes(whole.end() - 128, whole.end() - 64));
  CHECK(Continue(running, 50, 1).empty());
  CHECK(Continue(running, 19, 1) == Bytes(whole.end() - 64, whole.end()));
  const Loaded lean(model, backend.name, 1, {{"sequence", 32}, one});
  CHECK(octavo_interpreter_bytes(lean.model) < octavo_interpreter_bytes(loaded.model));
}

TEST_CASE("the unused part of a cache takes no memory, through growth and a reset") {
#ifdef __SANITIZE_ADDRESS__
  SKIP_UNLESS(false, "the sanitizer's own memory would count");
#endif
  const OwnedModel model = Compile(TinyDecoder(1 << 18));  // The cache has 32 MiB.
  const int64_t before = MeasureMemory().resident;
  Runner runner(model);
  const auto take = [&](int32_t count) {
    runner.SetExtents(Ints{count, 1});
    return Invoke(runner, {ToBytes(std::vector<int64_t>(count, count % 50))});
  };
  take(3);
  const std::vector<Bytes> grown = take(40);
  runner.interpreter().ResetState();
  const std::vector<Bytes> alone = take(40);
  runner.interpreter().ResetState();
  for (const auto role : {ops::kKeyCache, ops::kValueCache}) {
    const auto cache = runner.interpreter().tensor(runner.model().node(2).input(role).id);
    CHECK(std::ranges::count(cache, std::byte{0}) == 16 << 20);
  }
  take(3);
  CHECK(take(40) == grown);
  CHECK(alone != grown);
  CHECK(runner.memory_bytes() > 32 << 20);
  CHECK(MeasureMemory().resident - before < 8 << 20);
}

BACKEND_TEST_CASE("eight threads share one prepared model") {
  constexpr size_t kThreads = 8;
  const Loaded loaded(Compile(RandomLayers(DataType::kInt8, 21, 5)), backend.name);
  Runner reference(loaded.file, RunOptions{"reference"});
  std::vector<std::vector<Bytes>> inputs;
  std::vector<std::vector<Bytes>> expected;
  std::vector<Running> running;
  for (size_t i = 0; i < kThreads; ++i) {
    expected.push_back(Invoke(reference, inputs.emplace_back(SeededInputs(*loaded.file, i))));
    running.emplace_back(loaded);
  }
  std::atomic<size_t> right = 0;
  {
    std::vector<std::jthread> threads;
    for (size_t i = 0; i < kThreads; ++i) {
      threads.emplace_back([&, i] {
        for (size_t run = 0; run < 16; ++run) {
          const size_t sample = (i + run) % kThreads;
          if (running[i].Invoke(inputs[sample]) == expected[sample]) ++right;
        }
      });
    }
  }
  CHECK(right == 16 * kThreads);
}

}  // namespace
}  // namespace octavo::testing
