// Models prepared ahead of time, run on the host through the C interface.

#include "formats/plan/plan.h"

#include "formats/firmware.h"
#include "formats/read_model.h"
#include "kernels/cpu/reference/reference.h"
#include "runtime/plan/format.h"
#include "support/error.h"
#include "tests/embedding/board/sigmoids.h"
#include "tests/embedding/layers.h"
#include "tests/embedding/small_cases.h"
#include "tests/support/quantizing.h"
#include "tests/support/random_graph.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

// As a header would have it. Its arena has exactly the size asked for, and starts out dirty.
class Planned {
 public:
  Planned(const OwnedModel& source, const char* core, std::optional<uint64_t> limit = {})
      : plan(MakePlan(source, *FindTarget(core, limit))),
        data_(plan.bytes),
        arena_(plan.interpreter_bytes + kGuardBytes) {
    for (const LinkableKernel& linkable : plan.kernels) kernels_.push_back(linkable.kernel);
    kernels_.push_back(reinterpret_cast<const octavo_kernel*>(data_.span().data()));
    config = {data_.span().data(), plan.bytes.size(), {kernels_.data(), plan.kernels.size()}, 1};
    std::ranges::fill(arena_.span(), kDirt);
    REQUIRE(octavo_model_create(&config, memory_, sizeof(memory_), &model, nullptr) == OCTAVO_OK);
    REQUIRE(octavo_interpreter_create(model, arena_.span().data(), plan.interpreter_bytes, nullptr,
                                      &interpreter, nullptr) == OCTAVO_OK);
  }

  Bytes Run(std::span<const std::byte> sample, octavo_hook hook = nullptr,
            void* context = nullptr) {
    octavo_tensor tensor;
    for (size_t i = 0; octavo_input(interpreter, i, &tensor, nullptr) == OCTAVO_OK; ++i) {
      std::ranges::copy(sample.first(tensor.bytes), static_cast<std::byte*>(tensor.data));
      sample = sample.subspan(tensor.bytes);
    }
    REQUIRE(octavo_invoke_with_hook(interpreter, hook, context, nullptr) == OCTAVO_OK);
    CHECK(std::ranges::count(arena_.span().last(kGuardBytes), kDirt) == kGuardBytes);
    Bytes result;
    for (size_t i = 0; octavo_output(interpreter, i, &tensor, nullptr) == OCTAVO_OK; ++i) {
      const auto* bytes = static_cast<const std::byte*>(tensor.data);
      result.insert(result.end(), bytes, bytes + tensor.bytes);
    }
    return result;
  }

  void Check(const SmallCase& test) {
    for (size_t i = 0; i < test.samples.size(); ++i)
      CHECK_MESSAGE((Run(test.samples[i]) == test.results[i]), test.name);
  }

  FirmwarePlan plan;
  octavo_config config;
  const octavo_model* model = nullptr;
  octavo_interpreter* interpreter = nullptr;

 private:
  static constexpr size_t kGuardBytes = 256;
  static constexpr std::byte kDirt{0xA5};

  AlignedBuffer data_;
  AlignedBuffer arena_;
  std::vector<const octavo_kernel*> kernels_;
  alignas(OCTAVO_ALIGNMENT) std::byte memory_[plan::kModelBytes];
};

size_t LeastArena(const OwnedModel& model) {
  const std::string error = ErrorOf([&] { MakePlan(model, *FindTarget("cortex-m4", 1)); });
  REQUIRE(error.find("at least ") != std::string::npos);
  return std::stoul(error.substr(error.find("at least ") + 9));
}

OwnedModel FromCorpus(const char* name) {
  return ForPlanning(ReadModel(SharedPath(fmt::format("corpus/models/{}_int8.tflite", name))));
}

TEST_CASE("plans give the reference's bits, in each layout") {
  for (const SmallCase& test : NodeCases(60)) {
    for (const char* core : {"cortex-m4", "cortex-m55"}) Planned(test.model, core).Check(test);
  }
}

TEST_CASE("plans of the shared cases give the reference's bits") {
  SKIP_WITHOUT_SHARED();
  const std::vector<SmallCase> cases = SharedCases();
  CHECK(cases.size() > 200);
  for (const SmallCase& test : cases) Planned(test.model, "cortex-m4").Check(test);
}

TEST_CASE("plans of random graphs give the reference's bits") {
  for (uint32_t seed = 0; seed < 210; ++seed) {
    const Graph graph = RandomGraph(seed);
    const MemorySamples samples(graph, 4, seed);
    const char* recipe = kRandomGraphRecipes[seed % std::size(kRandomGraphRecipes)];
    const SmallCase test = MakeSmallCase(fmt::format("seed {}", seed),
                                         Compile(QuantizeBy(graph, recipe, &samples).graph));
    Planned(test.model, "cortex-m55").Check(test);
    Planned(test.model, "cortex-m4", LeastArena(test.model)).Check(test);
  }
}

TEST_CASE("layers in place and in patches give the reference's bits within the limit") {
  int in_place = 0;
  int in_patches = 0;
  for (const SmallCase& test : NetworkCases(250)) {
    Planned whole(test.model, "cortex-m55");
    whole.Check(test);
    in_place += std::ranges::any_of(whole.plan.nodes, &FirmwarePlan::Node::in_place);
    CHECK(std::ranges::max(whole.plan.nodes, {}, &FirmwarePlan::Node::patches).patches == 1);
    const size_t least = LeastArena(test.model);
    for (const size_t limit : {least, (least + whole.plan.interpreter_bytes) / 2}) {
      Planned limited(test.model, "cortex-m4", std::max(least, limit));
      CHECK(limited.plan.interpreter_bytes <= std::max(least, limit));
      limited.Check(test);
      in_patches +=
          std::ranges::max(limited.plan.nodes, {}, &FirmwarePlan::Node::patches).patches > 1;
    }
  }
  CHECK(in_place > 150);
  CHECK(in_patches > 150);
}

TEST_CASE("the MLPerf Tiny models fit their arenas, on small kernels alone") {
  SKIP_WITHOUT_SHARED();
  for (const auto& [name, most] : {std::pair("kws", 9'100U),
                                   {"vww", 37'500},
                                   {"resnet8", 35'800},
                                   {"anomaly", 800},
                                   {"mnist_lstm", 1'700},
                                   {"micro_speech", 4'600}}) {
    CAPTURE(name);
    const FirmwarePlan plan = MakePlan(FromCorpus(name), *FindTarget("cortex-m4"));
    CHECK(plan.interpreter_bytes <= most);
    CHECK(std::ranges::count(plan.nodes, "reference", &FirmwarePlan::Node::kernel) == 0);
    // The loader too, with the dead channels' huge biases.
    const Runner loaded(ReadModel(SharedPath(fmt::format("corpus/models/{}_int8.tflite", name))),
                        RunOptions{"small"});
    CHECK(std::ranges::count(loaded.prepared().steps(), &reference::kBackend, &Step::backend) == 0);
  }
  const SmallCase vww = MakeSmallCase("vww", FromCorpus("vww"));
  Planned(vww.model, "cortex-m4", 30'000).Check(vww);
}

TEST_CASE("a hook sees each node's output") {
  const SmallCase test = MakeSmallCase("example", QuantizedExample());
  Runner reference(test.model, RunOptions{.backend = "reference", .observe = true});
  std::ranges::copy(test.samples[0], reference.input(0).begin());
  using Seen = std::vector<std::pair<int32_t, Bytes>>;
  Seen expected;
  for (int node = 0; node < test.model->node_count(); ++node) {
    REQUIRE(reference.interpreter().RunStep(node).ok());
    const auto bytes = reference.interpreter().tensor(test.model->node(node).output_ids()[0]);
    expected.emplace_back(node, Bytes(bytes.begin(), bytes.end()));
  }
  const octavo_hook note = [](void* seen, int32_t node, const void* output, size_t bytes) {
    const auto* first = static_cast<const std::byte*>(output);
    static_cast<Seen*>(seen)->emplace_back(node, Bytes(first, first + bytes));
  };
  Seen planned;
  Planned(test.model, "cortex-m4").Run(test.samples[0], note, &planned);
  CHECK(planned == expected);

  octavo_config config{test.model.bytes().data(), test.model.bytes().size(), {}, 1};
  REQUIRE(octavo_backend_find("small", &config.backend, nullptr) == OCTAVO_OK);
  AlignedBuffer memory(1 << 16);
  AlignedBuffer arena(1 << 16);
  const octavo_model* model = nullptr;
  octavo_interpreter* interpreter = nullptr;
  octavo_tensor input;
  REQUIRE(octavo_model_create(&config, memory.span().data(), 1 << 16, &model, nullptr) == 0);
  REQUIRE(octavo_interpreter_create(model, arena.span().data(), 1 << 16, nullptr, &interpreter,
                                    nullptr) == 0);
  REQUIRE(octavo_input(interpreter, 0, &input, nullptr) == OCTAVO_OK);
  std::ranges::copy(test.samples[0], static_cast<std::byte*>(input.data));
  Seen loaded;
  REQUIRE(octavo_invoke_with_hook(interpreter, note, &loaded, nullptr) == OCTAVO_OK);
  CHECK(loaded == expected);
}

TEST_CASE("a plan answers the rest of the C interface") {
  SKIP_WITHOUT_SHARED();
  const SmallCase test = MakeSmallCase("lstm", FromCorpus("mnist_lstm"));
  Planned planned(test.model, "rv32");
  planned.Check(test);
  octavo_reset(planned.interpreter);
  planned.Check(test);

  const TensorView expected = test.model->tensor(test.model->outputs()[0]);
  size_t index = 1;
  octavo_tensor output;
  octavo_error error;
  CHECK(octavo_find_output(planned.model, expected.name, &index, &error) == OCTAVO_OK);
  REQUIRE(octavo_output(planned.interpreter, index, &output, &error) == OCTAVO_OK);
  CHECK(Shape(std::span(output.shape, output.rank)) == expected.shape);
  CHECK(output.scale == expected.quantization.scale());
  CHECK(output.zero_point == expected.zero_point());
  CHECK(octavo_find_input(planned.model, "none", &index, &error) == OCTAVO_INVALID_ARGUMENT);
  CHECK(octavo_axes(&planned.config, nullptr, 0, &index, &error) == OCTAVO_OK);
  CHECK(index == 0);
  const octavo_extent steps{"steps", 2};
  CHECK(octavo_resize(planned.interpreter, &steps, 1, &error) == OCTAVO_INVALID_ARGUMENT);

  AlignedBuffer memory(planned.plan.interpreter_bytes);
  octavo_interpreter* other = nullptr;
  CHECK(octavo_interpreter_create(planned.model, memory.span().data(), memory.span().size() - 1,
                                  nullptr, &other, &error) == OCTAVO_OUT_OF_MEMORY);
  planned.config.data = test.model.bytes().data();
  CHECK(octavo_model_create(&planned.config, memory.span().data(), 64, &planned.model, &error) ==
        OCTAVO_UNSUPPORTED);
  CHECK_CONTAINS(error.message, "runs no other model");
}

TEST_CASE("layers that only the reference takes get a warning") {
  CHECK(WarnOfSlowLayers(*QuantizedExample()).empty());
  CHECK_CONTAINS(WarnOfSlowLayers(*ReadModel(SourcePath("examples/fashion_mnist/model.tflite"))),
                 "'conv1' (conv, float32)");
}

TEST_CASE("what cannot be planned is refused by name") {
  CHECK_ERROR(ForPlanning(Compile(OpenSequenceModel(8, {{"steps", 20}}))), "axis 'steps' is open");
  CHECK_ERROR(FindTarget("cortex-m5"), "cortex-m55");
  CHECK_ERROR(FindTarget("", 1000), "--arena-limit needs --target");
}

TEST_CASE("the small sigmoids have the reference's bits for every word") {
  CHECK(SigmoidsAreExact());
}

}  // namespace
}  // namespace octavo::testing
